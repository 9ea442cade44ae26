"""The images, public parameters and extra region that every account sees."""

from dataclasses import dataclass
from typing import Any

from moto.ec2.models.amis import Ami, AmiBackend
from moto.ec2.models.availability_zones_and_regions import RegionsAndZonesBackend, Zone
from moto.ec2.models.instance_types import INSTANCE_TYPE_OFFERINGS
from moto.ssm.models import Parameter, ParameterDict

from patching import around

DEBIAN, CANONICAL, LAB = "136693071363", "099720109477", "111122223333"
# kOps's sample manifests are for this region.
TEST_REGION = "us-test-1"


@dataclass
class Image:
    id: str
    owner: str
    name: str
    day: str = "2026-01-01"
    parameter: str = ""

    @property
    def boots(self) -> bool:
        return self.owner == DEBIAN


def ubuntu(number: int, name: str, version: str, architecture: str, day: str) -> Image:
    return Image(
        f"ami-0bb0000000000000{number}",
        CANONICAL,
        f"ubuntu/images/hvm-ssd-gp3/ubuntu-{name}-{version}-{architecture}-server-{day.replace('-', '')}",
        day,
        f"/aws/service/canonical/ubuntu/server/{version}/stable/current/{architecture}/hvm/ebs-gp3/ami-id",
    )


IMAGES = [
    Image("ami-0deb0000000000a01", DEBIAN, "debian-12-amd64-20250703-2162", "2025-07-03"),
    Image("ami-0deb0000000000a02", DEBIAN, "debian-12-amd64-20251112-2294", "2025-11-12", "amd64"),
    Image("ami-0deb0000000000b02", DEBIAN, "debian-12-arm64-20251112-2294", "2025-11-12", "arm64"),
    Image("ami-00000000000000001", LAB, "inert"),
    Image("ami-00000000000000002", LAB, "inert-arm64"),
    Image("ami-00000000000000003", LAB, "inert-2"),
    ubuntu(1, "resolute", "26.04", "amd64", "2022-04-04"),
    ubuntu(2, "noble", "24.04", "amd64", "2026-01-01"),
    ubuntu(3, "noble", "24.04", "arm64", "2026-01-01"),
]
BOOTABLE = {image.id for image in IMAGES if image.boots}


@around(AmiBackend)
def _load_amis(_: Any, self: Any) -> None:
    for image in IMAGES:
        self.amis[image.id] = Ami(
            self,
            image.id,
            name=image.name,
            owner_id=image.owner,
            public=True,
            architecture="arm64" if "arm64" in image.name else "x86_64",
            creation_date=image.day + "T00:00:00.000Z",
            virtualization_type="hvm",
            root_device_type="ebs",
            root_device_name="/dev/sda1" if image.owner == CANONICAL else "/dev/xvda",
            region_name=self.region_name + "a",
        )


def _mappings(self: Any) -> list[dict[str, Any]]:
    disk = {"SnapshotId": self.ebs_snapshot.id, "VolumeSize": 8, "DeleteOnTermination": True, "VolumeType": "gp3"}
    return [{"DeviceName": self.root_device_name, "Ebs": disk}]


Ami.block_device_mappings = property(_mappings)


@around(ParameterDict)
def __init__(original: Any, self: Any, account_id: str, region_name: str) -> None:
    original(self, account_id, region_name)
    for image in IMAGES:
        names = [image.parameter]
        if image.boots:
            names = [f"/aws/service/debian/release/{word}/latest/{image.parameter}" for word in ("12", "bookworm")]
        for name in names if image.parameter else []:
            self[name] = [Parameter(account_id, name, image.id, "String", None, None, None, 0.0, 1, "aws:ec2:image")]


RegionsAndZonesBackend.zones[TEST_REGION] = [
    Zone(TEST_REGION + letter, TEST_REGION, f"ust1-az{number}") for number, letter in enumerate("abc", 1)
]
for kind, places in (("region", [""]), ("availability-zone", list("abc"))):
    INSTANCE_TYPE_OFFERINGS[kind][TEST_REGION] = [
        offering | {"Location": TEST_REGION + place, "LocationType": kind}
        for offering in INSTANCE_TYPE_OFFERINGS["region"]["us-east-1"]
        for place in places
    ]
