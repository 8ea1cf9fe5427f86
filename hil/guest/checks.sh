# What scenario.sh is written in. A check that fails ends it.

step() { echo "[$(cut -d' ' -f1 /proc/uptime) s] $*"; }

fail() {
  echo "FAILED: $*"
  tail -n 12 ./*.log
  echo "Violations: $(ask violations)"
  exit 1
}

# Starts the simulated stick, which is not plugged in yet.
start_stick() {
  mkfifo orders replies
  simulated-stick attach "$@" <orders >replies &
  exec 3>orders 4<replies
}

ask() {
  echo "$*" >&3
  read -r reply <&4 && echo "$reply"
}

order() { expect_reply ok "$@"; }

# expect_reply REPLY ORDER...
expect_reply() {
  local wanted=$1 reply
  shift
  reply=$(ask "$@") || fail "the stick has died"
  [ "$reply" = "$wanted" ] || fail "the stick answers '$*' with $reply, not $wanted"
}

# expect_exit STATUS COMMAND... keeps what it prints for `expect_text`. The time limit only guards against a hang.
expect_exit() {
  local wanted=$1 status=0
  shift
  timeout -s KILL 60 "$@" >command.log 2>&1 || status=$?
  [ $status = "$wanted" ] || fail "'$*' exited with $status, not $wanted"
}

expect_text() {
  tr -s ' \n' ' ' <command.log | grep -qE -- "$1" || fail "the command did not print: $1"
}

# Tries a command until it succeeds.
await() {
  local deadline=$(($(date +%s) + 60))
  until "$@"; do
    [ "$(date +%s)" -lt $deadline ] || fail "this never came true: $*"
    sleep 0.1
  done
}

# is_on_bus PORT VENDOR:PRODUCT, and ready to be claimed.
is_on_bus() {
  local device=/sys/bus/usb/devices/$1
  [ -d "$device:1.0" ] && [ "$(cat "$device/idVendor" 2>&1):$(cat "$device/idProduct" 2>&1)" = "$2" ]
}

has_count() { [ "$(ask count "$2")" = "$1" ]; }

is_off_bus() { [ ! -e "/sys/bus/usb/devices/$1" ]; }

# is_answer FOLDER FILE: whether the output that edgerun wrote to FOLDER is the raw bytes of FILE.
is_answer() { tail -c "$(stat -c %s "$2")" "$1/output_0.npy" | cmp -s - "$2"; }

# expect_stick_answers MODEL INPUT: a new process, on the stick alone, turns INPUT.bin into INPUT.stick.
expect_stick_answers() {
  rm -rf out
  expect_exit 0 edgerun "$1" "$2.bin" --device edgetpu --usb-timeout 30 --json --output-dir out
  is_answer out "$2.stick" || fail "the answer is not that of a fault-free stick"
}

# Judges the answers that the long-running process has finished since the last call, of which input 0 got the even ones.
# $history gains a word whenever the answers start to come from somewhere else.
judged=0 history=
judge() {
  local source
  while [ -e "long/$((judged + 1))" ]; do
    source=
    is_answer "long/$judged" $((judged % 2)).stick && source=stick
    is_answer "long/$judged" $((judged % 2)).twin && source=twin
    [ -n "$source" ] || fail "answer $judged is neither the stick's nor the twin's"
    [ "${history##* }" = $source ] || history="${history:+$history }$source"
    judged=$((judged + 1))
  done
}

has_judged() { judge && [ $judged -ge "$1" ]; }
has_history() { judge && [ "$history" = "$1" ]; }

# Waits for the answers to have come from these sources in turn, and for the last to answer both inputs.
expect_history() {
  await has_history "$*"
  await has_judged $((judged + 2))
  [ "$history" = "$*" ] || fail "the answers came from: $history; not from: $*"
}

expect_warning() { await grep -qE -- "$1" long.log; }
