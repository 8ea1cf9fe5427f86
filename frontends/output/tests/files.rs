//! Every kind of destination, in a folder of the test's own.

#![cfg(unix)]

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use edgerun_output::{Inputs, Outputs, write};
use tempfile::TempDir;

const REPORT: &[&[u8]] = &[b"new ", b"report"];
/// The user and group `nobody`.
const NOBODY: u32 = 65534;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn file(&self, name: &str, content: &str) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    fn link(&self, name: &str, target: &str) -> PathBuf {
        symlink(target, self.path(name)).unwrap();
        self.path(name)
    }

    fn hard_link(&self, name: &str, original: &str) -> PathBuf {
        fs::hard_link(self.path(original), self.path(name)).unwrap();
        self.path(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn entry_count(&self) -> usize {
        self.0.path().read_dir().unwrap().count()
    }

    fn is_made_by_root(&self) -> bool {
        self.0.path().metadata().unwrap().uid() == 0
    }

    /// A process that runs `write_as_a_command` on `destination`, after the shell commands `prelude`.
    fn command(&self, prelude: &str, destination: &Path) -> Command {
        let mut command = Command::new("sh");
        // Opened as a descriptor, since another user may not reach the build's folder.
        command.stdin(File::open(std::env::current_exe().unwrap()).unwrap());
        let script = format!("exec 9<&0; {prelude}\nexec /dev/fd/9 write_as_a_command --ignored --nocapture");
        command.args(["-c", &script]).env("DESTINATION", destination).current_dir(self.0.path());
        command
    }

    /// Writes to `destination` as a user whom permissions bind, and returns any complaint.
    fn write_unprivileged(&self, destination: &Path) -> String {
        let mut command = self.command("", destination);
        if self.is_made_by_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        complaint_of(&mut command)
    }
}

fn complaint_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.success(), complaint.is_empty(), "{complaint}");
    complaint
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[test]
#[ignore = "other tests run it, in a process with standard streams, limits or a user of its own"]
fn write_as_a_command() -> io::Result<()> {
    let Some(destination) = std::env::var_os("DESTINATION").map(PathBuf::from) else { return Ok(()) };
    let mut inputs = Inputs::default();
    inputs.add(Path::new("-"));
    inputs.check(&destination)?;
    print!("before ");
    write(&destination, REPORT)?;
    println!(" after");
    Ok(())
}

#[test]
fn a_new_file_gets_its_folders_and_the_usual_permissions() {
    let folder = Folder::new();
    write(&folder.path("a/b/report"), REPORT).unwrap();
    assert_eq!(folder.read("a/b/report"), "new report");
    assert_eq!(folder.path("a/b").read_dir().unwrap().count(), 1);
    let usual = folder.file("usual", "").metadata().unwrap().mode();
    assert_eq!(folder.path("a/b/report").metadata().unwrap().mode(), usual);
}

#[test]
fn an_existing_file_is_replaced_at_once_and_keeps_its_permissions_and_owner() {
    let folder = Folder::new();
    let path = folder.file("report", "a longer, older report");
    set_mode(&path, 0o640);
    if folder.is_made_by_root() {
        chown(&path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
    let reader = File::open(&path).unwrap();
    write(&path, REPORT).unwrap();
    assert_eq!(folder.read("report"), "new report");
    let [old, new] = [reader.metadata().unwrap(), path.metadata().unwrap()];
    assert_eq!([new.mode(), new.uid(), new.gid()], [old.mode(), old.uid(), old.gid()]);
    assert_eq!(io::read_to_string(reader).unwrap(), "a longer, older report");
}

#[test]
fn a_write_that_fails_leaves_everything_as_it_was() {
    let folder = Folder::new();
    folder.file("plain", "old");
    folder.file("linked", "old");
    folder.hard_link("second name", "linked");
    for name in ["new", "plain", "linked"] {
        let complaint = complaint_of(&mut folder.command("trap '' XFSZ; ulimit -f 0", Path::new(name)));
        assert!(complaint.contains("FileTooLarge"), "{complaint}");
    }
    assert_eq!([folder.read("plain"), folder.read("linked")], ["old", "old"]);
    assert_eq!(folder.entry_count(), 3);
}

#[test]
fn links_are_written_through() {
    let folder = Folder::new();
    folder.file("existing", "old");
    folder.link("middle", "./end of chain");
    folder.link("to a folder", "missing folder");
    let cases = [
        (folder.link("plain", "existing"), "existing"),
        (folder.link("dangling", "a/missing"), "a/missing"),
        (folder.link("chained", "middle"), "end of chain"),
        (folder.link("by a folder", "to a folder/report"), "missing folder/report"),
    ];
    for (link, target) in cases {
        write(&link, REPORT).unwrap();
        assert!(link.is_symlink(), "{link:?}");
        assert_eq!(folder.read(target), "new report");
    }
}

#[test]
fn hard_links_are_kept() {
    for old in ["short", "longer than the new report"] {
        let folder = Folder::new();
        folder.file("first", old);
        write(&folder.hard_link("second", "first"), REPORT).unwrap();
        assert_eq!(folder.read("first"), "new report");
    }
}

#[test]
fn what_is_no_file_is_an_error() {
    let folder = Folder::new();
    folder.file("file", "old");
    folder.link("loop", "loop");
    for name in [".", "missing/", "missing/..", "file/report", "loop", "loop/report"] {
        assert!(write(&folder.path(name), REPORT).is_err(), "{name}");
        assert!(Outputs::default().add(&folder.path(name)).is_err(), "{name}");
    }
    assert_eq!(write(Path::new(""), REPORT).unwrap_err().kind(), ErrorKind::InvalidInput);
    assert_eq!(folder.entry_count(), 2);
}

#[test]
fn a_fifo_is_written_into() {
    let folder = Folder::new();
    let fifo = folder.path("fifo");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    // With a reader that also writes, no side waits for the other.
    let mut reader = File::options().read(true).write(true).open(&fifo).unwrap();
    write(&folder.link("link", "fifo"), REPORT).unwrap();
    assert!(fifo.metadata().unwrap().file_type().is_fifo());
    let mut received = [0; 10];
    reader.read_exact(&mut received).unwrap();
    assert_eq!(&received, b"new report");
}

#[test]
fn a_device_is_written_into() {
    // Without privileges, so that a fault cannot replace the device.
    let folder = Folder::new();
    set_mode(&folder.path("."), 0o755);
    assert_eq!(folder.write_unprivileged(Path::new("/dev/null")), "");
    if cfg!(target_os = "linux") {
        assert!(folder.write_unprivileged(Path::new("/dev/full")).contains("StorageFull"));
    }
}

#[test]
fn an_open_descriptor_is_written_after_what_it_holds() {
    let descriptor = |number: i32| PathBuf::from(format!("/dev/fd/{number}"));
    let folder = Folder::new();
    let mut file = File::create(folder.path("log")).unwrap();
    file.write_all(b"log, ").unwrap();
    write(&descriptor(file.as_raw_fd()), REPORT).unwrap();
    assert_eq!(folder.read("log"), "log, new report");

    let (reader, writer) = io::pipe().unwrap();
    write(&descriptor(writer.as_raw_fd()), REPORT).unwrap();
    drop(writer);
    assert_eq!(io::read_to_string(reader).unwrap(), "new report");
}

#[test]
fn standard_output_keeps_its_order_wherever_it_goes() {
    let folder = Folder::new();
    let piped = folder.command("", Path::new("/dev/fd/1")).output().unwrap().stdout;
    assert!(String::from_utf8(piped).unwrap().contains("before new report after"));
    for destination in [Path::new("/dev/fd/1"), &folder.link("stdout", "/dev/fd/1"), Path::new("log")] {
        for redirection in [">", ">>"] {
            folder.file("log", "earlier");
            assert_eq!(complaint_of(&mut folder.command(&format!("exec {redirection}log"), destination)), "");
            let log = folder.read("log");
            assert!(log.contains("before new report after"), "{log}");
            assert_eq!(log.starts_with("earlier"), redirection == ">>");
        }
    }
}

#[test]
fn the_permissions_of_the_file_count_and_not_those_of_its_folder() {
    let folder = Folder::new();
    set_mode(&folder.file("writable", "a longer, older report"), 0o666);
    set_mode(&folder.file("protected", "old"), 0o444);
    for mode in [0o555, 0o777] {
        set_mode(&folder.path("."), mode);
        assert_eq!(folder.write_unprivileged(Path::new("writable")), "");
        assert!(folder.write_unprivileged(Path::new("protected")).contains("PermissionDenied"));
        assert_eq!([folder.read("writable"), folder.read("protected")], ["new report", "old"]);
    }
    assert_eq!(folder.entry_count(), 2);
}

#[test]
fn an_input_is_known_under_any_name() {
    let folder = Folder::new();
    let model = folder.file("model", "weights");
    let mut inputs = Inputs::default();
    for path in [folder.link("given", "model"), folder.path("missing"), "/dev/null".into()] {
        inputs.add(&path);
    }
    let names =
        [model, folder.link("soft", "given"), folder.hard_link("hard", "model"), folder.path("a/b/../../model")];
    for name in names {
        assert_eq!(inputs.check(&name).unwrap_err().to_string(), "it is one of the inputs", "{name:?}");
    }
    for other in [folder.file("copy", "weights"), folder.path("missing"), "/dev/null".into()] {
        inputs.check(&other).unwrap();
    }
}

#[test]
fn a_file_on_standard_input_is_an_input() {
    let folder = Folder::new();
    let table = folder.file("table", "1,2,3");
    assert!(complaint_of(&mut folder.command("exec <table", &table)).contains("it is one of the inputs"));
    assert_eq!(folder.read("table"), "1,2,3");
}

#[test]
fn two_outputs_cannot_share_a_file_but_may_share_a_stream() {
    let folder = Folder::new();
    folder.file("old", "old");
    let pairs = [
        [folder.path("old"), folder.hard_link("hard", "old")],
        [folder.path("new"), folder.link("dangling", "new")],
        [folder.path("a/new"), folder.path("a/../a/new")],
    ];
    let mut outputs = Outputs::default();
    for [first, second] in pairs {
        outputs.add(&first).unwrap();
        assert_eq!(outputs.add(&second).unwrap_err().to_string(), "two files would be written to it");
        outputs.add(Path::new("/dev/null")).unwrap();
    }
    assert_eq!(folder.read("old"), "old");
    assert!(!folder.path("new").exists());
}
