"""The process: `gpuenv`, or `python -m gpuenv`."""

import gc


def script() -> None:
    # Start-up makes many objects and almost no garbage, so collecting often only costs time.
    gc.set_threshold(200_000)
    from gpuenv.cli.main import main

    try:
        main()
    finally:
        gc.freeze()  # and so does the last collection, at exit


if __name__ == "__main__":
    script()
