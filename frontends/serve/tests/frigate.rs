//! A server in this process, and clients that behave like Frigate or worse.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use edgerun::edgetpu::EdgeTpu;
use edgerun::{Model, Options};
use edgerun_edgetpu::Link;
use edgerun_serve::{Server, Settings};
use edgerun_simulated_stick::{SimulatedBus, SimulatedStick};
use edgerun_test_support::{detector, sample};
use omq_tokio::blocking::Socket;
use omq_tokio::{Context, Message, SocketType};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Only keeps a broken test from hanging.
const PATIENCE: Duration = Duration::from_secs(60);

struct Running {
    address: String,
    is_stopping: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
    context: Context,
}

fn settings() -> Settings {
    let mut settings = Settings::new(vec!["0".parse().unwrap()]);
    settings.name_lifetime = PATIENCE;
    settings
}

fn start(change: impl FnOnce(&mut Settings)) -> Running {
    let mut settings = settings();
    change(&mut settings);
    let (server, is_stopping) = (Server::start(settings).unwrap(), Arc::new(AtomicBool::new(false)));
    let (address, flag) = (server.addresses()[0].to_string(), Arc::clone(&is_stopping));
    Running {
        address,
        is_stopping,
        thread: Some(thread::spawn(move || server.run(&flag).unwrap())),
        context: Context::new(),
    }
}

impl Running {
    fn client(&self) -> Client {
        let socket = self.context.blocking_socket(SocketType::Req, Default::default());
        socket.connect(self.address.as_str()).unwrap();
        Client(socket)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.is_stopping.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().unwrap();
    }
}

struct Client(Socket);

impl Client {
    fn ask(&self, frames: &[&[u8]]) -> Vec<Vec<u8>> {
        self.0.send(Message::multipart(frames.iter().map(|frame| frame.to_vec()))).unwrap();
        self.0.recv_timeout(PATIENCE).unwrap().iter().map(|frame| frame.to_vec()).collect()
    }

    fn status(&self, header: Value, file: Option<&[u8]>) -> Value {
        let header = header.to_string();
        let [reply] = &self.ask(&Vec::from_iter([header.as_bytes()].into_iter().chain(file)))[..] else {
            panic!("one frame")
        };
        serde_json::from_slice(reply).unwrap()
    }

    fn has(&self, name: &str) -> bool {
        let status = self.status(json!({"model_request": true, "model_name": name}), None);
        assert_eq!(status["model_available"], status["model_loaded"]);
        status["model_loaded"].as_bool().unwrap()
    }

    fn upload(&self, name: &str, file: &[u8]) -> Result<(), String> {
        let status = self.status(json!({"model_data": true, "model_name": name}), Some(file));
        assert_eq!(status["model_saved"], status["model_loaded"]);
        if status["model_loaded"] == true { Ok(()) } else { Err(status["error"].to_string()) }
    }

    /// The rows in use, with fractions in 255ths.
    fn detect(&self, objects: &[[u8; 6]]) -> Result<Vec<[u8; 6]>, String> {
        rows(self.ask(&[
            br#"{"shape": [1, 32, 32, 3], "dtype": "uint8", "model_type": "yologeneric"}"#,
            &detector::picture(objects),
        ]))
    }

    #[track_caller]
    fn assert_served(&self, score: u8) {
        assert_eq!(self.detect(&[[100, 50, 40, 20, 0, score]]), Ok(vec![[1, score, 40, 80, 60, 120]]));
    }
}

fn rows(frames: Vec<Vec<u8>>) -> Result<Vec<[u8; 6]>, String> {
    let result = frames.last().unwrap();
    assert_eq!(result.len(), 480);
    if let [header, _] = &frames[..] {
        assert_eq!(result, &[0; 480]);
        return Err(serde_json::from_slice::<Value>(header).unwrap()["error"].to_string());
    }
    let values = Vec::from_iter(result.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word)));
    let row = |row: &[f32; 6]| std::array::from_fn(|at| (row[at] * if at == 0 { 1.0 } else { 255.0 }).round() as u8);
    Ok(values.as_chunks().0.iter().map(row).filter(|row| *row != [0; 6]).collect())
}

fn given(folder: &Path) -> Option<Model> {
    std::fs::write(folder.join("given.tflite"), detector::model(false)).unwrap();
    Model::open(folder.join("given.tflite")).ok()
}

#[test]
fn a_client_shakes_hands_uploads_and_gets_sorted_rows_inside_the_picture() {
    let server = start(|_| {});
    let client = server.client();
    assert!(client.detect(&[]).unwrap_err().contains("no model is loaded"));
    assert!(!client.has("tiny.tflite"));
    client.upload("tiny.tflite", &detector::model(false)).unwrap();
    assert!(server.client().has("tiny.tflite") && !client.has("other.tflite"));
    let objects = [[100, 50, 40, 20, 120, 0], [250, 2, 20, 20, 0, 200]];
    assert_eq!(client.detect(&objects).unwrap(), [[1, 200, 0, 240, 12, 255], [0, 120, 40, 80, 60, 120]]);
    let crowd = Vec::from_iter((0..21).map(|at| [10 * at + 5, 50, 4, 4, 0, 100 + at]));
    assert_eq!(
        Vec::from_iter(client.detect(&crowd).unwrap().iter().map(|row| row[1])),
        Vec::from_iter((101..=120).rev())
    );
}

#[test]
fn bad_requests_and_uploads_are_answered_and_leave_the_model_serving() {
    let server = start(|settings| settings.max_upload_bytes = Some(1_000_000));
    let (client, model) = (server.client(), detector::model(false));
    client.upload("tiny", &model).unwrap();
    let requests: [(&[&[u8]], &str); 9] = [
        (&[b""], "not a JSON object"),
        (&[b"[true]", b""], "not a JSON object"),
        (&[b"{\xff"], "cannot be read"),
        (&[b"{}"], "has neither"),
        (&[b"{}", b"a", b"b"], "3 frames"),
        (&[br#"{"shape": [-1], "dtype": "uint8"}"#], "cannot be read"),
        (&[br#"{"shape": [1, 320, 320, 3], "dtype": "uint8"}"#, b"x"], "model.width to 32"),
        (&[br#"{"shape": [1, 32, 32, 3], "dtype": "int64"}"#, b"x"], "dtype is neither"),
        (&[br#"{"shape": [1, 32, 32, 3], "dtype": "uint8"}"#], "has 0 bytes"),
    ];
    for (frames, cause) in requests {
        let message = rows(client.ask(frames)).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    let classifier = std::fs::read(sample("model.tflite")).unwrap();
    let uploads: [(&[u8], &str); 5] = [
        (b"", "empty"),
        (&model[..model.len() / 2], "truncated"),
        (&classifier, "not an SSD or YOLO detector"),
        (&vec![0; 1_000_001], "the limit is 1000000"),
        (b"certainly not a model", "not a TensorFlow Lite model"),
    ];
    for (file, cause) in uploads {
        let message = client.upload("tiny", file).unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
    assert!(client.has("tiny"));
    client.assert_served(200);
}

#[test]
fn an_upload_is_kept_under_a_fixed_name_and_served_after_a_restart() {
    let folder = TempDir::new().unwrap();
    let restart = || start(|settings| settings.state_folder = Some(folder.path().join("state")));
    restart().client().upload("../escaped.tflite", &detector::model(false)).unwrap();
    let names = |folder: &Path| Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()));
    assert_eq!([names(folder.path()), names(&folder.path().join("state"))], [["state"], ["last-upload.tflite"]]);
    restart().client().assert_served(200);
    let with_another = start(|settings| {
        (settings.state_folder, settings.model) =
            (Some(folder.path().join("state")), Model::open(sample("model.tflite")).ok())
    });
    with_another.client().assert_served(200);

    std::fs::write(folder.path().join("state/last-upload.tflite"), "damaged").unwrap();
    restart().client().upload("again", &detector::model(false)).unwrap();
}

#[test]
fn after_a_pause_only_the_given_model_is_known_by_its_name() {
    let folder = TempDir::new().unwrap();
    let server = start(|settings| (settings.model, settings.name_lifetime) = (given(folder.path()), Duration::ZERO));
    let client = server.client();
    assert!(client.has("given.tflite"));
    client.upload("given.tflite", &[detector::model(false), vec![0]].concat()).unwrap();
    assert!(!client.has("given.tflite"));
}

#[test]
fn uploads_can_be_turned_off() {
    let folder = TempDir::new().unwrap();
    let server = start(|settings| (settings.model, settings.max_upload_bytes) = (given(folder.path()), None));
    let client = server.client();
    assert!(client.has("given.tflite") && !client.has("other.tflite"));
    assert!(client.upload("other.tflite", &detector::model(false)).unwrap_err().contains("turned off"));
    client.assert_served(200);
}

#[test]
fn only_a_dead_socket_is_replaced() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("socket");
    let at_path =
        |settings: &mut Settings| settings.addresses = vec![format!("ipc://{}", path.display()).parse().unwrap()];
    let refusal = || {
        let mut settings = settings();
        at_path(&mut settings);
        Server::start(settings).err().unwrap().to_string()
    };
    std::fs::write(&path, "precious").unwrap();
    assert!(refusal().contains("is not a socket"));
    assert_eq!(std::fs::read(&path).unwrap(), b"precious");

    std::fs::remove_file(&path).unwrap();
    drop(std::os::unix::net::UnixListener::bind(&path).unwrap());
    let server = start(at_path);
    assert!(refusal().contains("another server is listening"));
    assert!(!server.client().has("x"));
    drop(server);
    assert!(!path.exists());
}

fn with_sticks<const N: usize>(plugged: usize) -> (Running, [SimulatedStick; N]) {
    let (bus, model) = (SimulatedBus::new(), Model::from_bytes(detector::model(true)).unwrap());
    bus.learn(&model).unwrap();
    let sticks = std::array::from_fn(|at| bus.add(&format!("2-{}", at + 1), Link::Usb3));
    sticks.iter().take(plugged).for_each(SimulatedStick::plug_running);
    let driver = EdgeTpu::on_bus(bus, Default::default());
    let options = Options::new().driver(driver.clone()).cpu_model(Model::from_bytes(detector::model(false)).unwrap());
    let server = start(|settings| (settings.options, settings.watched_sticks) = (options, Some(driver)));
    server.client().upload("tiny_edgetpu.tflite", model.bytes()).unwrap();
    (server, sticks)
}

/// Four clients ask until each of `sticks` has done more work. Every answer must be the client's own.
fn serve_until_used(server: &Running, sticks: &[SimulatedStick]) {
    let (goals, start) = (Vec::from_iter(sticks.iter().map(|stick| stick.counters().inferences + 50)), Instant::now());
    let is_done = || sticks.iter().zip(&goals).all(|(stick, goal)| stick.counters().inferences >= *goal);
    thread::scope(|scope| {
        for score in 200..204 {
            let client = server.client();
            scope.spawn(move || {
                for _ in (0..).take_while(|&round| round < 20 || !is_done()) {
                    client.assert_served(score);
                    assert!(start.elapsed() < PATIENCE, "a stick is not used");
                }
            });
        }
    });
}

#[test]
fn clients_share_the_sticks_and_the_twin_answers_while_they_are_lost() {
    let (server, sticks) = with_sticks::<2>(2);
    serve_until_used(&server, &sticks);
    sticks.iter().for_each(SimulatedStick::unplug);
    serve_until_used(&server, &[]);
    assert!(server.client().has("tiny_edgetpu.tflite"));
    sticks.iter().for_each(SimulatedStick::plug_running);
    serve_until_used(&server, &sticks);
    assert!(sticks.iter().all(|stick| stick.violations().is_empty()));
}

#[test]
fn a_stick_that_comes_late_is_taken_on() {
    let (server, sticks) = with_sticks::<1>(0);
    serve_until_used(&server, &[]);
    sticks[0].plug_running();
    serve_until_used(&server, &sticks);
}

#[test]
fn an_upload_is_taken_without_a_stick_or_a_matching_twin_and_runs_when_the_stick_comes() {
    let (bus, model) = (SimulatedBus::new(), Model::from_bytes(detector::model(true)).unwrap());
    bus.learn(&model).unwrap();
    let stick = bus.add("2-1", Link::Usb3);
    let driver = EdgeTpu::on_bus(bus, Default::default());
    let options = Options::new().driver(driver.clone()).cpu_model(Model::open(sample("model.tflite")).unwrap());
    let server = start(|settings| (settings.options, settings.watched_sticks) = (options, Some(driver)));
    let client = server.client();
    let no_detector = edgerun_test_support::coral::with_two_operators();
    assert!(client.upload("other", &no_detector).unwrap_err().contains("not an SSD or YOLO detector"));
    client.upload("tiny_edgetpu.tflite", model.bytes()).unwrap();
    assert!(client.has("tiny_edgetpu.tflite") && client.detect(&[]).unwrap_err().contains("waits for a stick"));

    stick.plug_running();
    let start = Instant::now();
    while client.detect(&[]).is_err() {
        assert!(start.elapsed() < PATIENCE, "the stick is not taken on");
        thread::sleep(Duration::from_millis(20));
    }
    client.assert_served(200);
}

#[test]
fn after_an_upload_that_was_not_saved_no_older_model_is_served() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("last-upload.tflite"), "").unwrap();
    let restart = || {
        start(|settings| (settings.state_folder, settings.model) = (Some(folder.path().into()), given(folder.path())))
    };
    let server = restart();
    assert!(server.client().detect(&[]).unwrap_err().contains("no model is loaded"));
    assert!(server.client().has("given.tflite"));
    server.client().assert_served(200);
    server.client().upload("tiny", &detector::model(false)).unwrap();
    restart().client().assert_served(200);
}

#[test]
fn the_socket_gets_its_mode_and_its_group() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("socket");
    let own_group = folder.path().metadata().unwrap().gid();
    for (mode, group, expected) in [(Some(0o666), None, 0o666), (None, Some(own_group), 0o660)] {
        let _server = start(|settings| {
            settings.addresses = vec![format!("ipc://{}", path.display()).parse().unwrap()];
            settings.socket_mode = mode;
            settings.socket_group = group;
        });
        assert_eq!(path.metadata().unwrap().mode() & 0o777, expected);
    }
}

/// A connection that has shaken hands as a DEALER, in the bytes of ZMTP 3.0.
fn raw_client(server: &Running) -> TcpStream {
    let mut stream = TcpStream::connect(server.address.trim_start_matches("tcp://")).unwrap();
    let mut greeting = b"\xff\0\0\0\0\0\0\0\0\x7f\x03\0NULL".to_vec();
    greeting.resize(64, 0);
    greeting.extend(b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06DEALER");
    stream.write_all(&greeting).unwrap();
    stream.read_exact(&mut [0; 64]).unwrap();
    stream.set_nonblocking(true).unwrap();
    stream
}

/// Waits until the server has left at most `limit` of `streams` open, and returns how many it has.
fn await_closing(streams: &[TcpStream], limit: usize) -> usize {
    let is_open = |mut stream: &TcpStream| {
        stream.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    let start = Instant::now();
    loop {
        match streams.iter().filter(|stream| is_open(stream)).count() {
            open if open <= limit => return open,
            open => assert!(start.elapsed() < PATIENCE, "{open} are still open"),
        }
        thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn silent_connections_make_way_for_clients() {
    let server = start(|settings| settings.model = Model::from_bytes(detector::model(false)).ok());
    let early = server.client();
    early.assert_served(200);
    let silent = Vec::from_iter((0..300).map(|_| raw_client(&server)));
    assert_eq!(await_closing(&silent, 255), 255);
    early.assert_served(201);
    server.client().assert_served(202);
}

#[test]
fn unfinished_messages_are_bounded_together() {
    let server = start(|settings| {
        (settings.model, settings.max_upload_bytes) = (Model::from_bytes(detector::model(false)).ok(), None)
    });
    let start_of_frame = [&[2][..], &30_000_000u64.to_be_bytes(), &vec![0; 15_000_000]].concat();
    let send_half = |_| {
        let mut stream = raw_client(&server);
        stream.set_nonblocking(false).unwrap();
        stream.write_all(&start_of_frame).unwrap();
        stream.set_nonblocking(true).unwrap();
        stream
    };
    // The limit is twice the longest message, of 32 MB.
    assert_eq!(await_closing(&Vec::from_iter((0..8).map(send_half)), 4), 4);
    server.client().assert_served(200);
}
