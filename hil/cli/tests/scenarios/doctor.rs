//! Each thing that can be wrong with a stick has its own diagnosis and its own fix.

use edgerun_edgetpu::Link;
use edgerun_edgetpu::host::Verdict;
use edgerun_session::{Error, Session, Stick, Trouble};
use edgerun_simulated_stick::Access;

use crate::rig::*;

#[test]
fn each_trouble_is_told_apart_by_a_diagnosis_and_by_a_session() {
    type Case = (fn(&Rig), Trouble, &'static str, &'static str);
    let cases: [Case; 9] = [
        (|rig| rig.sticks[0].set_access(Access::NoCgroupRule), Trouble::NoPermission, "permission", "c 189:* rmw"),
        (|rig| rig.sticks[0].unplug(), Trouble::Absent, "bus", "Plug one in"),
        (|rig| rig.sticks[0].set_access(Access::NoPermission), Trouble::NoPermission, "permission", "udev"),
        (|rig| rig.sticks[0].set_access(Access::BootloaderOnly), Trouble::NoPermission, "permission", "18d1:9302"),
        (|rig| rig.sticks[0].set_access(Access::HeldByAnother), Trouble::Busy, "owner", "Stop that program"),
        (|rig| std::fs::remove_file(rig.firmware()).unwrap(), Trouble::NoFirmware, "firmware", "curl"),
        (|rig| rig.sticks[0].set_boot_time(None), Trouble::DidNotReturn, "bus", "container"),
        (|rig| rig.sticks[0].set_access(Access::ListedOnly), Trouble::DidNotReturn, "bus", "container"),
        (
            |rig| (rig.sticks[0].unplug_and_change_link(Link::Usb1), rig.sticks[0].plug_running()).1,
            Trouble::Failed,
            "chip",
            "USB 3",
        ),
    ];
    for (spoil, trouble, check, fix) in cases {
        let spoiled = || {
            let rig = Rig::new(&[Link::Usb3]);
            rig.sticks[0].plug();
            spoil(&rig);
            rig
        };
        let rig = spoiled();
        let [diagnosis] = &rig.driver.diagnose(Stick::Any)[..] else { panic!("one stick has one diagnosis") };
        let concern = diagnosis.concern().unwrap();
        assert_eq!((concern.verdict, concern.name), (Verdict::Failed(trouble), check), "{diagnosis:?}");
        assert!(!diagnosis.is_available() && concern.fix.as_ref().unwrap().contains(fix), "{diagnosis:?}");

        let rig = spoiled();
        let error = Session::with_options(&rig.model(TINY), &rig.strict()).unwrap_err();
        assert!(matches!(&error, Error::Device(error) if error.trouble() == trouble), "{error}");
    }
}

#[test]
fn a_running_stick_without_firmware_on_disk_works_with_a_warning() {
    let rig = Rig::new(&[Link::Usb3]);
    std::fs::remove_file(rig.firmware()).unwrap();
    let diagnosis = rig.driver.diagnose(Stick::Any).remove(0);
    let concern = diagnosis.concern().unwrap();
    assert_eq!((diagnosis.is_available(), concern.name, concern.verdict), (true, "firmware", Verdict::Warning));
    assert!(concern.fix.as_ref().unwrap().contains("/usr/local/share/edgerun"), "{concern:?}");
}

#[test]
fn a_pcie_module_is_named_with_the_way_to_drive_it() {
    for links in [&[][..], &[Link::Usb3]] {
        let rig = Rig::new(links);
        rig.bus.add_pcie_module("/dev/apex_0");
        let diagnosis = rig.driver.diagnose(Stick::Any).remove(0);
        let text = format!("{diagnosis:?}");
        assert!(text.contains("/dev/apex_0") && text.contains("--delegate libedgetpu.so.1"), "{text}");
        assert_eq!(diagnosis.is_available(), !links.is_empty());
    }
}

#[test]
fn a_usb_2_link_is_a_warning() {
    let rig = Rig::new(&[Link::Usb3, Link::Usb2]);
    let [fast, slow] = &rig.driver.diagnose(Stick::Any)[..] else { panic!("two sticks have two diagnoses") };
    // The rig's firmware is not Google's.
    assert_eq!((&fast.device, fast.concern().unwrap().name), (&rig.device(0), "firmware"));
    assert!(fast.checks.last().unwrap().finding.contains("41."), "{fast:?}");
    let concern = slow.concern().unwrap();
    assert_eq!((&slow.device, concern.name, concern.verdict), (&rig.device(1), "link", Verdict::Warning));
    assert_eq!([fast.link, slow.link], [Some(Link::Usb3), Some(Link::Usb2)]);
    assert!(fast.is_available() && slow.is_available());
    assert!(rig.sticks.iter().all(|stick| !stick.is_awake()));
}

#[test]
fn a_stick_that_comes_back_in_its_bootloader_is_not_said_to_have_stayed_away() {
    let mut rig = Rig::new(&[Link::Usb3]);
    let stick = rig.sticks[0].clone();
    stick.plug();
    rig.watch_pauses(move || stick.plug());
    let diagnosis = rig.driver.diagnose(Stick::Any).remove(0);
    let concern = diagnosis.concern().unwrap();
    assert_eq!(concern.verdict, Verdict::Failed(Trouble::Failed), "{diagnosis:?}");
    assert!(concern.finding.contains("in its bootloader") && concern.fix.as_ref().unwrap().contains("--firmware"));
}
