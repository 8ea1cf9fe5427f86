# The life of a simulated stick, as the edgerun command meets it through libusb and the kernel.
set -eu
. ./checks.sh

BOOTLOADER=1a6e:089a FIRMWARE=18d1:9302
USB2_PORT=1-1 USB3_PORT=2-1

step "Working out the right answers"
start_stick net_edgetpu.tflite pose_edgetpu.tflite
head -c 10783 net.tflite >firmware
head -c 49152 net.tflite >0.bin
head -c 49152 /dev/zero >1.bin
expect_exit 0 edgerun net.tflite 0.bin 1.bin --device cpu --output-dir cpu
for input in 0 1; do
  simulated-stick answer net_edgetpu.tflite $input.bin >$input.stick
  tail -c 1001 cpu/$input/output_0.npy >$input.twin
done
[ "$(md5sum ./*.stick ./*.twin | cut -c-32 | sort -u | wc -l)" = 4 ] || fail "the answers cannot be told apart"
head -c 110592 net.tflite >pose.bin
simulated-stick answer pose_edgetpu.tflite pose.bin >pose.stick

step "No stick"
expect_exit 4 edgerun doctor --json
expect_text '"trouble": ?"absent"'

step "A bootloader, and no firmware"
order plug usb3
await is_on_bus $USB3_PORT $BOOTLOADER
expect_exit 4 edgerun net_edgetpu.tflite 0.bin --device edgetpu
expect_text 'in its bootloader.* curl .*apex_latest_single_ep.bin'

step "One long-running process loads the firmware, and runs on the stick"
# It has more inputs than it will get through.
edgerun net_edgetpu.tflite $(yes 0.bin 1.bin | head -n 300) --device edgetpu,cpu --firmware firmware \
  --usb-timeout 10 --interval 0.3 --output-dir long 2>long.log &
long=$!
expect_history stick
expect_warning 'not the firmware that Google publishes'
is_on_bus $USB3_PORT $FIRMWARE || fail "the stick did not come back at its port"
expect_reply 1 count boots

step "A second process is told that it is busy, and disturbs nothing"
expect_exit 4 edgerun net_edgetpu.tflite 0.bin --device edgetpu
expect_text 'is busy'
expect_exit 0 edgerun devices --json
expect_text '"trouble": ?"busy"'
expect_history stick
for counter in resets wakes weight_loads; do
  expect_reply 1 count $counter
done

step "The stick is pulled during an inference, and the twin answers"
order inject Unplug 3
expect_history stick twin
expect_warning 'on cpu, because .*was unplugged'

step "It is plugged in again, and the process goes back to it"
order plug usb3
expect_history stick twin stick
expect_warning "back on edgetpu:$USB3_PORT"
expect_reply 2 count boots

step "An endpoint stalls, and the process recovers"
order inject Stall 3
expect_history stick twin stick twin stick
expect_reply 3 count weight_loads

step "The stick is wedged, and the process resets its port"
order inject Wedge 3
await has_count 3 resets
expect_history stick twin stick twin stick twin stick
expect_warning "resetting port $USB3_PORT"
expect_reply 2 count boots

step "The process is killed, and the next one takes over without firmware"
kill -KILL $long
wait $long 2>/dev/null || true
expect_reply true awake
expect_stick_answers net_edgetpu.tflite 0
expect_text "\"device\": ?\"edgetpu:$USB3_PORT\""
expect_reply false awake

# Opening a chip that was closed takes 55 transfers, loading the weights 6, and each of the two messages 2.
AT_INPUT=63 AT_OUTPUT=65

step "The chip hangs with the input stuck, which wedges it: an error by the deadline, and the next process resets it"
order inject Hang $AT_INPUT
expect_exit 4 edgerun net_edgetpu.tflite 0.bin --device edgetpu --usb-timeout 2
expect_text 'no answer in time while sending inputs'
expect_stick_answers net_edgetpu.tflite 0
expect_reply 4 count resets

step "The output comes too late, and is not taken for the next one's"
order inject Timeout $AT_OUTPUT
expect_exit 4 edgerun net_edgetpu.tflite 1.bin --device edgetpu --usb-timeout 2
expect_text 'no answer in time while reading results'
expect_stick_answers net_edgetpu.tflite 0

step "A read stalls, and the twin answers"
order inject Stall $AT_OUTPUT
expect_exit 0 edgerun net_edgetpu.tflite 1.bin --json --output-dir out
expect_text '"device": ?"cpu".*"fallback": ?"[^"]*stalled while reading results'
is_answer out 1.twin || fail "the answer is not the twin's"
expect_stick_answers net_edgetpu.tflite 0

step "The chip overheats, and its answer is thrown away"
order inject ThermalShutdown $AT_OUTPUT
expect_exit 4 edgerun net_edgetpu.tflite 0.bin --device edgetpu --usb-timeout 2
expect_text 'overheated'

step "Megabytes of weights, and several long outputs"
expect_stick_answers pose_edgetpu.tflite pose

step "No permission"
expect_exit 4 su nobody -c 'edgerun doctor --json'
expect_text '"trouble": ?"no_permission".*udev'

step "No cgroup rule, as in a container"
mkdir /cgroup && mount -t cgroup -o devices none /cgroup && mkdir /cgroup/container
echo 'c 189:* rwm' >/cgroup/container/devices.deny
expect_exit 4 sh -c 'echo $$ >/cgroup/container/cgroup.procs && exec edgerun doctor --json'
expect_text '"trouble": ?"no_permission".*device-cgroup-rule'

step "A running stick, with no firmware for its next start, and a PCIe module beside it"
touch /dev/apex_0
expect_exit 0 edgerun doctor
expect_text 'warning firmware .*power cut.*/usr/local/share/edgerun.*/dev/apex_0.*--delegate libedgetpu.so.1.*at 41.0 °C'
rm /dev/apex_0

step "No device file, as in a container"
rm /dev/bus/usb/002/$(printf %03d "$(cat /sys/bus/usb/devices/$USB3_PORT/devnum)")
expect_exit 4 edgerun doctor --json
expect_text '"trouble": ?"did_not_return"'

step "A USB 2 link is reported as slow, and works"
order plug usb2
await is_off_bus $USB3_PORT
await is_on_bus $USB2_PORT $BOOTLOADER
expect_exit 0 edgerun doctor --firmware firmware
expect_text 'warning link the link is USB 2, which is slow'
expect_stick_answers pose_edgetpu.tflite pose

step "The stick is pulled while reads are queued, and no twin is allowed"
order inject Unplug $AT_OUTPUT
expect_exit 4 edgerun net_edgetpu.tflite 0.bin --device edgetpu
expect_text 'was unplugged, or lost power, while reading results'

step "Every fault struck, only downloads and wedges ended in a reset, and the protocol was kept"
expect_reply 8 count faults
expect_reply 3 count boots
expect_reply 5 count resets
expect_reply '[]' violations
