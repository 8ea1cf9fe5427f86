# The checks that `check` and `check-built` share. Source it from bash, in the repository's root.
# It puts the sample in $work, a folder outside the checkout that is removed at the end.

source packaging/common.sh

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp examples/sample/{model.tflite,cat.jpg,input.npy,expected.npy} "$work"
# The 64 x 64 x 3 bytes after the header.
tail -c 12288 examples/sample/input.npy >"$work/input.raw"

fail() { echo "FAILED: $*" >&2 && exit 1; }

# The arguments start the command.
sees_a_cat() { (cd "$work" && "$@" model.tflite cat.jpg --top 1 | grep ' cat$'); }

# The arguments start Python.
gives_the_golden_output() {
  (cd "$work" && "$@" -) <<'END'
import platform
import numpy as np
from edgerun import Interpreter

interpreter = Interpreter("model.tflite")
interpreter.allocate_tensors()
interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.load("input.npy"))
interpreter.invoke()
assert (interpreter.get_tensor(interpreter.get_output_details()[0]["index"]) == np.load("expected.npy")).all()
print("the wheel gives the golden output on Python", platform.python_version(), "for", platform.machine())
END
}

has_licences() {
  local file
  for file in LICENSE-{APACHE,MIT} packaging/NOTICE packaging/licenses/*; do
    cmp "$file" "$1/${file##*/}"
  done
}

is_smaller() {
  echo "$1: $(stat -c %s "$1") bytes"
  (($(stat -c %s "$1") < $2)) || fail "the limit is $2 bytes"
}
