"""Spellings of the machine flags. The expected values are model-labelled."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.answers import rows_of

from gpuenv.errors import InputError
from gpuenv.machine.gpus import identify
from gpuenv.machine.spelling import other_maker
from gpuenv.machine.target import target

# Each line has a count, a capability, and spellings with "|" between them.
SPELLINGS = """
1 8.6 MSI GeForce RTX 3060 Ventus 2X 12G OC | MSI RTX 3060 Ventus 2X | Inno3D RTX 3060 Twin X2
1 8.6 ASUS ROG Strix GeForce RTX™ 3080 OC Edition 10GB GDDR6X | ASUS Dual RTX 3060 V2 OC
1 8.6 EVGA GeForce RTX 3090 FTW3 Ultra Gaming, 24G-P5-3987-KR, 24GB GDDR6X | TUF-RTX3080-O10G-GAMING
1 8.6 ZOTAC GAMING GeForce RTX 3070 Twin Edge OC LHR | DUAL-RTX3060-O12G-V2 | RTX3060Ti8G
1 8.6 Gigabyte AORUS RTX 3080 Ti Master 12G | PNY NVIDIA RTX A6000 48GB GDDR6 Graphics Card
1 8.6 Palit RTX 3050 StormX 8GB 128-bit | GeForce RTX 3060 Lite Hash Rate | 3090 FE | 3060m
1 8.6 七彩虹 iGame RTX 3060 Ultra W OC 12G | 影驰3070金属大师 | RTX3060笔记本 | 3090显卡
1 8.6 3090 24G显存 | 丽台 RTX A4000 | ＲＴＸ　３０９０ | NVIDIA® GeForce RTX® 3070 | 3080ti
1 8.6 NVIDIA A10 Tensor Core GPU | Dell NVIDIA A40 48GB Passive | 엔비디아 RTX 3080 | RTX A5000 24G
1 8.6 Видеокарта Palit GeForce RTX 3060 Dual 12 ГБ | g5.xlarge | ml.g5.2xlarge | NV36ads_A10_v5
1 8.6 ecs.gn7i-c8g1.2xlarge | gn7i-c16g1.4xlarge | Standard_NV6ads_A10_v5 | AWS g5.4xlarge
1 8.9 英伟达4090 | 英伟达 RTX 4090 显卡 | 輝達 RTX 4080 | 华硕 TUF 4070Ti | 4090D | ４０９０
1 8.9 4070s | 4070 Ti S | RTX4080S | 4070tis | 4090 涡轮版 48G | 微星 RTX 4060 万图师 2X
1 8.9 Gigabyte GeForce RTX 4070 SUPER WINDFORCE OC 12G | PNY RTX 4090 XLR8 Gaming VERTO EPIC-X RGB
1 8.9 MSI Gaming GeForce RTX 4060 8GB GDDR6 2505 MHz 128-Bit HDMI/DP Ada Lovelace Architecture
1 8.9 Gainward RTX 4060 Ti Ghost PCIe 4.0 x8 | NVIDIA L40S Ada Lovelace | RTX 6000 Ada 48GB
1 8.9 g6.xlarge | g6e.2xlarge | g2-standard-4 | GCP g2-standard-32 | ecs.gn8is.2xlarge | nvidia-l4
1 7.5 2060s | 2070S | rtx2080s | 1660s | GTX1650S | 2080ti 22g 魔改 | RTX 6000 Turing | 泰坦RTX
1 7.5 g4dn.xlarge | G4DN.2XLARGE | ml.g4dn.xlarge | g4dn | Standard_NC4as_T4_v3 | NC8as T4 v3
1 7.5 特斯拉T4 | nvidia-tesla-t4-vws | ecs.gn6i-c4g1.xlarge | Ｔ４ | NVIDIA T4 16GB GDDR6 | T4 GPU
1 7.5 GeForce RTX 2080 Ti Rev. A | EVGA GTX 1660 Super SC Ultra | 1xT4 | 单卡2080Ti
1 6.1 EVGA GeForce GTX 1080 SC GAMING, 08G-P4-6183-KR | MSI GTX 1050 Ti 4GT OC | 索泰1060 6G
1 6.1 Titan X Pascal 12GB | ZOTAC GT 1030 2GB GDDR5 | Tesla P40 24GB Accelerator | Standard_ND6s
1 5.2 Titan X Maxwell | 980 Ti | ASUS STRIX GTX 970 DirectCU II | g3s.xlarge | Standard_NV6
1 7.0 p3.2xlarge | Standard_NC6s_v3 | NC6sv3 | NVIDIA Tesla V100 16GB HBM2 Volta | V100显卡
1 8.0 a2-highgpu-1g | Standard_NC24ads_A100_v4 | 英伟达A800 | A100 80G 显存 | 80GB A100 | A100, 80GB
1 8.0 NVIDIA A100 Tensor Core GPU | NVIDIA Ampere A100 | A100 PCIe x16 | Ａ１００
1 9.0 NVIDIA H100 Tensor Core | p5.4xlarge | Standard_NC40ads_H100_v5 | GH200 Grace Hopper Superchip
1 12.0 RTX 6000 Pro | RTX 6000 Blackwell | ASUS ROG Astral RTX 5090 32GB | g7e.2xlarge | 5070Ti
1 8.9 MSI GeForce RTX 4090 GAMING X 24G | MSI RTX 4090 Suprim X 24
1 8.6 Quadro RTX A5000
1 9.0 H100SXM
1 3.7 p2.xlarge | Standard_NC6
1 6.2 Jetson TX2
1 8.7 Jetson Orin NX 16 | Jetson Orin Nano Super | Jetson AGX Orin 64GB Developer Kit
2 7.5 2x Tesla T4 | 2xT4 | T4 x2 | T4x2 | 2 x T4 | 2×T4 | T4*2 | GPU T4 x2 | T4 (x2)
2 7.5 T4:2 | two T4s
2 8.6 双卡3090 | 两张3090 | 3090双卡 | dual RTX 3090 | 2x3090 | 3090x2 | 2 RTX 3090 | RTX 3090 2x
2 8.6 2x MSI RTX 3060 Ventus 2X | RTX 3090 x2 NVLink | 3080Tix2 | 2x 3090s
2 5.2 980x2 | 2x980 | 2x GTX Titan X
4 7.0 p3.8xlarge | gpu:v100:4 | 4 * V100 | 4卡V100 | Standard_NC24s_v3 | ecs.gn6e-c12g1.12xlarge
4 7.5 g4dn.12xlarge | Standard_NC64as_T4_v3 | 4 T4 GPUs | 四张2080ti
8 8.0 8xA100 | A100 x 8 | 8 x A100 80GB | 8×A100-SXM4-40GB | A100*8 | 8张A100
8 8.0 ８ｘＡ１００ | A100 8卡
8 8.0 p4d.24xlarge | a2-ultragpu-8g | Standard_ND96asr_v4 | 8 A100s | A100-80GB:8 | A100 x8 (80GB)
8 9.0 8X H100 SXM | H100x8 | p5.48xlarge | a3-highgpu-8g | Standard_ND96isr_H100_v5 | 八卡H800
"""
FROM_REPORTS = {
    "ASUS NVIDIAA GeForce GTX 860M 2GB": None,  # develsoftware/GMinerRelease 933; it has two chips
    "ASUS GeForce GTX TITAN Black 6GB": "3.5",  # develsoftware/GMinerRelease 184
    "ASUS NVIDIA GeForce RTX 5090 31GB": "12.0",  # develsoftware/GMinerRelease 938
    "gt650m": "3.0",  # kanhavishva/KeyHunt-Cuda 53
    "RTX-5090D": "12.0",  # gpustack/gpustack 1382
    "telsa m40": "5.2",  # gpustack/gpustack 1382
    "Nvidia GeForce GTX 960m , Maxwell": "5.0",  # AUTOMATIC1111/stable-diffusion-webui 2202
    "GPU 5070": "12.0",  # Comfy-Org/ComfyUI 7380
}


def spellings():
    for line in SPELLINGS.strip().splitlines():
        count, cc, names = line.split(" ", 2)
        for name in names.split(" | "):
            yield name, [cc] * int(count)


def ccs(**flags):
    return [gpu.cc for gpu in target(**flags).gpus]


@pytest.mark.parametrize(("name", "expected"), list(spellings()))
def test_a_spelling_with_one_meaning(name, expected):
    assert ccs(gpus=[name]) == expected


@pytest.mark.parametrize("name", FROM_REPORTS)
def test_a_spelling_from_a_public_report(name):
    assert identify(name).cc == FROM_REPORTS[name]


@pytest.mark.parametrize(
    "name",
    [
        *("PNY RTX 6000", "2x RTX 5000", "英伟达 Titan X", "Titan X 2", "MSI GT 730 2GB", "M4"),
        *("RTX 3090 or RTX 4090", "MSI RTX 3060 / 4060", "RTX 3090 with a T4", "RTX 30 series"),
        *("RTX 3090 + RTX 9999", "A6000 Ada", "RTX 4000 Ampere", "Dell 3070", "MSI RTX 3099 OC"),
        *("g4dn.3xlarge", "n1-standard-8", "0xA100", "999x T4", "2x", "英伟达", "燧原 T20"),
    ],
)
def test_a_spelling_with_no_meaning_or_two_is_refused(name):
    with pytest.raises(InputError):
        target(gpus=[name])


@pytest.mark.parametrize(
    ("maker", "names"),
    [
        ("AMD", ["RX 580", "ASUS RX 5700 XT", "Radeon 780M", "7900xtx", "MI300X", "gfx1100"]),
        ("Intel", ["Intel Arc A770", "Arc B580", "UHD Graphics 630", "Iris Xe", "A750"]),
        ("Apple", ["Apple M2", "M1", "M4 Max", "MacBook Pro", "苹果M3"]),
    ],
)
def test_another_makers_gpu_is_told_so_and_offered_nothing(maker, names):
    for name in names:
        with pytest.raises(InputError, match=f"{maker}.*NVIDIA") as raised:
            target(gpus=[name])
        assert "GeForce" not in str(raised.value)


def test_every_instance_type_gives_its_gpus():
    for row in rows_of("curated/instances"):
        if other_maker(row["gpu"]):
            with pytest.raises(InputError, match="AMD"):
                target(gpus=[row["name"]])
        else:
            assert ccs(gpus=[row["name"]]) == [identify(row["gpu"]).cc] * row["gpu_count"]


def test_no_known_name_is_taken_for_a_count_or_another_maker():
    for row in rows_of("curated/gpus"):
        if identify(row["name"]).cc:
            assert ccs(gpus=[row["name"]]) == [row["cc"]]
            assert ccs(gpus=[f"2x {row['name']}"]) == [row["cc"]] * 2


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        *(
            ({"ccs": [cc]}, ["7.5"] * 2)
            for cc in ("2x7.5", "2 x sm_75", "7.5x2", "2x75", "2×７.５")
        ),
        ({"ccs": ["(8, 6)"]}, ["8.6"]),
        ({"ccs": ["2x7.5", "8.0"]}, ["7.5", "7.5", "8.0"]),
        ({"gpus": ["2x Mystery"], "ccs": ["8.6"]}, ["8.6"] * 2),
        ({"gpus": ["Mystery"], "ccs": ["2x8.6"]}, ["8.6"] * 2),
        ({"gpus": ["2x T4"], "ccs": ["2x7.5"]}, ["7.5"] * 2),
        ({"gpus": ["RTX 3090 + 2x T4"]}, ["8.6", "7.5", "7.5"]),
        ({"gpus": ["3090,4090"]}, ["8.6", "8.9"]),
    ],
)
def test_counts(flags, expected):
    assert ccs(**flags) == expected


SETTINGS = [
    ("os", "windows", "win10|Win 11|Windows 10 Pro|win-64|win32|Windows Server 2019|ｗｉｎ１１"),
    ("os", "linux", "ubuntu|Ubuntu 22.04|ubuntu20.04|centos7|Rocky Linux 9|linux-64|Pop!_OS|RHEL8"),
    ("os", "wsl", "WSL 2|wsl2-ubuntu|Ubuntu on WSL2|Windows 11 (WSL)"),
    ("arch", "x86_64", "x86|X86 64|AMD64|linux-64|linux/amd64|intel64"),
    ("arch", "aarch64", "arm|ARM64|armv8|linux-aarch64|linux/arm64|sbsa"),
    (
        "driver",
        "535",
        "r535|nvidia-driver-535|535-server|nvidia-driver-535-open|535.xx|535.*|５３５",
    ),
    ("driver", "535.104.05", "v535.104.05|Driver Version: 535.104.05|535.104.05-0ubuntu1"),
    ("max_cuda", "11.8", "cu118|118|CUDA 11.8|cuda-11.8|CUDA Version: 11.8|v11.8|11080|11,8"),
    ("glibc", "2.17", "glibc 2.17|GLIBC_2.17|ldd (GNU libc) 2.17|2.17-326.el7_9|manylinux2014"),
    ("glibc", "2.35", "ldd (Ubuntu GLIBC 2.35-0ubuntu3.8) 2.35|manylinux_2_35|glibc-2.35"),
]


@pytest.mark.parametrize(("flag", "expected", "texts"), SETTINGS)
def test_other_flags(flag, expected, texts):
    for text in texts.split("|"):
        assert getattr(target(**{flag: text}), flag) == expected


@pytest.mark.parametrize(
    "flags",
    [
        *({"os": text} for text in ("darwin", "Ubuntu on Windows", "linux-ppc64le", "")),
        *({"arch": text} for text in ("64", "i386", "armv7", "sm_86")),
        *({"driver": text} for text in ("latest", "470-535", "535 or 550", ">=535")),
        *({"max_cuda": text} for text in ("12.x", "cu", "535")),
        {"glibc": "musl 1.2"},
    ],
    ids=str,
)
def test_other_flags_in_doubt_are_refused(flags):
    with pytest.raises(InputError):
        target(**flags)


@pytest.mark.parametrize("flags", [{"os": "linux-aarch64"}, {"gpus": ["g5g.xlarge"]}])
def test_a_spelling_that_implies_arm(flags):
    assert target(**flags).arch == "aarch64"


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(max_size=20) | st.text("RTXAx*: 01349.-双卡(", max_size=14))
def test_any_text_is_read_or_refused(text):
    for flags in ({"gpus": [text]}, {"ccs": [text]}):
        try:
            found = ccs(**flags)
        except InputError:
            continue
        assert found
        assert all(found)
