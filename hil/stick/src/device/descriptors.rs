//! The USB descriptors of both stages.

use edgerun_edgetpu::Link;
use edgerun_edgetpu::host::Stage;

use super::bootloader::BLOCK;

const DEVICE: u8 = 1;
const CONFIGURATION: u8 = 2;
const CAPABILITIES: u8 = 15;

/// The size of a full bulk packet.
pub(super) fn packet_length(link: Link) -> usize {
    match link {
        Link::Usb1 => 64,
        Link::Usb2 => 512,
        Link::Usb3 => 1024,
    }
}

pub(super) fn descriptor(kind: u8, stage: Stage, link: Link) -> Option<Vec<u8>> {
    let is_super = link == Link::Usb3;
    match kind {
        DEVICE => {
            let ids = match stage {
                Stage::Bootloader => [0x6e, 0x1a, 0x9a, 0x08],
                Stage::Firmware => [0xd1, 0x18, 0x02, 0x93],
            };
            let (minor, major, control_packet) = if is_super { (0x10, 3, 9) } else { (0, 2, 64) };
            Some([&[18, DEVICE, minor, major, 0, 0, 0, control_packet][..], &ids, &[0, 1, 0, 0, 0, 1]].concat())
        }
        CONFIGURATION => {
            let interface = interface(stage, link);
            let [low, high] = (9 + interface.len() as u16).to_le_bytes();
            Some([&[9, CONFIGURATION, low, high, 1, 1, 0, 0x80, 0x32][..], &interface].concat())
        }
        // One capability: SuperSpeed.
        CAPABILITIES if is_super => Some(vec![5, CAPABILITIES, 15, 0, 1, 10, 16, 3, 0, 0x0e, 0, 1, 0, 0, 0]),
        _ => None,
    }
}

fn interface(stage: Stage, link: Link) -> Vec<u8> {
    if stage == Stage::Bootloader {
        let [low, high] = (BLOCK as u16).to_le_bytes();
        return vec![9, 4, 0, 0, 0, 0xfe, 1, 2, 0, 9, 0x21, 7, 0xff, 0, low, high, 0x10, 1];
    }
    let mut bytes = vec![9, 4, 0, 0, 6, 0xff, 0xff, 0xff, 0];
    let [low, high] = (packet_length(link) as u16).to_le_bytes();
    for address in [0x01, 0x02, 0x03, 0x81, 0x82, 0x83] {
        let is_bulk = address != 0x83;
        bytes.extend(if is_bulk { [7, 5, address, 2, low, high, 0] } else { [7, 5, address, 3, 64, 0, 1] });
        if link == Link::Usb3 {
            bytes.extend(if is_bulk { [6, 0x30, 15, 0, 0, 0] } else { [6, 0x30, 0, 0, 64, 0] });
        }
    }
    bytes
}
