"""Headers that give back what source for TensorFlow 1 uses and TensorFlow has since dropped.

They stand before TensorFlow's on the include path, so each is read only where the source asks for it. A forced include
would come before the source's own defines, such as EIGEN_USE_THREADS.
"""

import re
from pathlib import Path

import tensorflow as tf

_STATUS_HEADER = Path("absl", "status", "status.h")
_START_OF_STATUS = re.compile(r"^class (\w+ )*Status final \{\s*public:", re.MULTILINE)
# None of these changes the layout of the class.
_OLD_MEMBERS = """
  static Status OK() { return Status(); }
  std::string error_message() const { return std::string(message()); }
  template <typename Code, typename = typename std::enable_if<std::is_enum<Code>::value>::type>
  Status(Code code, absl::string_view text) : Status(static_cast<StatusCode>(code), text) {}
"""
_OLD_ANNOTATIONS = ("GUARDED_BY", "LOCKS_EXCLUDED", "EXCLUSIVE_LOCKS_REQUIRED", "SHARED_LOCKS_REQUIRED")


def write_headers(folder: Path) -> None:
    include = Path(tf.sysconfig.get_include())
    text = (include / _STATUS_HEADER).read_text(encoding="utf-8")
    text = _START_OF_STATUS.sub(lambda start: start[0] + _OLD_MEMBERS, text)
    text += "".join(f"\n#ifndef {name}\n#define {name}(...)\n#endif\n" for name in _OLD_ANNOTATIONS)
    (folder / _STATUS_HEADER).parent.mkdir(parents=True)
    (folder / _STATUS_HEADER).write_text(text, encoding="utf-8")
    (folder / "third_party").mkdir()
    (folder / "third_party" / "eigen3").symlink_to(include)
