"""The process: `gpuenv`, or `python -m gpuenv`."""

from gpuenv.cli.main import main


def script() -> None:
    main()


if __name__ == "__main__":
    script()
