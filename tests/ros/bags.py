"""Writes and reads ROS 2 bags with Foxglove's libraries, as a check on ours."""

import io
import json
import sys
from pathlib import Path

from mcap.reader import make_reader
from mcap.writer import CompressionType
from mcap_ros2.decoder import DecoderFactory
from mcap_ros2.writer import Writer
from PIL import Image

HEADER = f"""
{"=" * 80}
MSG: std_msgs/Header
builtin_interfaces/Time stamp
string frame_id
{"=" * 80}
MSG: builtin_interfaces/Time
int32 sec
uint32 nanosec"""
RAW = "std_msgs/Header header\nuint32 height\nuint32 width\nstring encoding\nuint8 is_bigendian\nuint32 step\nuint8[] data"
COMPRESSED = "std_msgs/Header header\nstring format\nuint8[] data"


def write(bag: Path, compression: str, pictures: list[Path]) -> None:
    """Each picture as padded BGR on /raw and as PNG on /packed, ten a second, among messages of another kind."""
    with bag.open("wb") as file:
        writer = Writer(file, chunk_size=1, compression=CompressionType[compression])
        raw = writer.register_msgdef("sensor_msgs/msg/Image", RAW + HEADER)
        compressed = writer.register_msgdef("sensor_msgs/msg/CompressedImage", COMPRESSED + HEADER)
        text = writer.register_msgdef("std_msgs/msg/String", "string data")
        for number, path in enumerate(pictures):
            picture, png = Image.open(path).convert("RGB"), io.BytesIO()
            picture.save(png, "PNG")
            header, step = {"stamp": {"sec": number, "nanosec": 0}, "frame_id": "front"}, 3 * picture.width + 5
            image = {"header": header, "height": picture.height, "width": picture.width, "encoding": "bgr8", "step": step}
            for topic, schema, message in [
                ("/raw", raw, {**image, "is_bigendian": 0, "data": picture.tobytes("raw", "BGR", step)}),
                ("/packed", compressed, {"header": header, "format": "png", "data": png.getvalue()}),
                ("/chatter", text, {"data": "hello"}),
            ]:
                writer.write_message(topic, schema, message, log_time=number * 10**8, publish_time=0)
        writer.finish()  # type: ignore[no-untyped-call]


def read(bag: Path) -> None:
    """A line of JSON for each message, with an image's size in place of its pixels."""
    with bag.open("rb") as file:
        for schema, channel, message in make_reader(file, validate_crcs=True).iter_messages(log_time_order=False):
            decode = DecoderFactory().decoder_for(channel.message_encoding, schema)
            image = decode and decode(message.data)
            print(json.dumps({"image": [image.width, image.height, len(image.data)]}) if image else message.data.decode())


if __name__ == "__main__":
    if sys.argv[1] == "write":
        write(Path(sys.argv[2]), sys.argv[3], [Path(name) for name in sys.argv[4:]])
    else:
        read(Path(sys.argv[2]))
