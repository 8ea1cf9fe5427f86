//! Requests as any client sends them, good and bad.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use edgerun_remote::protocol::hash_name;
use edgerun_serve::Server;
use edgerun_test_support::{Builtin, ModelBuilder, TensorType};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{MODELS, PATIENCE, Running, eventually, model, settings, start};

fn with_models() -> Running {
    start("0", |_, http| http.model_folder = Some(MODELS.into()))
}

fn request(name: &str, shape: Value, data: Value) -> Value {
    json!({"inputs": [{"name": name, "datatype": "FP32", "shape": shape, "data": data}]})
}

fn infer(server: &Running, model: &str, request: &Value) -> (u16, Value) {
    let (status, text) = server.ask("POST", &format!("/v2/models/{model}/infer"), &[], request.to_string().as_bytes());
    (status, serde_json::from_str(&text).unwrap())
}

#[track_caller]
fn assert_refused((status, text): (u16, impl ToString), expected: u16, cause: &str) {
    let reply: Value = serde_json::from_str(&text.to_string()).unwrap();
    assert!(status == expected && reply["error"].as_str().unwrap().contains(cause), "{status} {reply}");
}

#[test]
fn a_bad_request_names_its_cause_and_disturbs_nobody() {
    let server = with_models();
    let good = request("x", json!([2]), json!([1, 2.5]));
    for (bad, cause) in [
        (json!({"inputs": 3}), "the JSON is wrong"),
        (json!({}), "\"x\" is missing"),
        (request("z", json!([1]), json!([1])), "no input \"z\""),
        (request("x", json!([3]), json!([1, 2])), "it has 2 values"),
        (request("x", json!([1]), json!([1, 2])), "more than the 1 values"),
        (request("x", json!([1]), json!(["1"])), "a string is no FP32"),
        (request("x", json!([1, 1]), json!([1])), "cannot be given the shape"),
        (request("x", json!([u32::MAX, u32::MAX, 9]), json!([1])), "too few values"),
        (request("x", json!(vec![1; 99]), json!([1])), "up to 32 items"),
        (json!({"inputs": [good["inputs"][0], good["inputs"][0]]}), "named twice"),
        (json!({"inputs": good["inputs"], "outputs": [{"name": "y"}]}), "no output \"y\""),
    ] {
        assert_refused(infer(&server, "signatures", &bad), 400, cause);
        assert_eq!(infer(&server, "signatures/versions/1", &good).1["outputs"][0]["data"], json!([-1.0, -2.5]));
    }
    let post = |header| server.ask("POST", "/v2/models/signatures/infer", &[header], &vec![b' '; 2_000_000]);
    assert_refused(post(("inference-header-content-length", "2000001")), 400, "within the body");
    assert_refused(post(("content-encoding", "gzip")), 415, "compressed");
    assert_refused(post(("origin", "null")), 403, "web page");
    for path in ["..%2Ftest-support%2Fsignatures", "signatures.tflite", "signatures%00"] {
        assert_refused(infer(&server, path, &good), 404, "there is no model");
    }
}

#[test]
fn an_upload_is_known_by_its_hash_alone_and_is_bounded() {
    let server = start("0", |settings, _| settings.max_upload_bytes = Some(100_000));
    let put = |name: &str, file: &[u8]| server.ask("PUT", &format!("/v2/models/{name}"), &[], file);
    let [first, second] = ["signatures", "variables"].map(model);
    assert_eq!(put(&hash_name(first.bytes()), first.bytes()).0, 200);
    assert_refused(put(&hash_name(first.bytes()), second.bytes()), 400, "not its name");
    assert_refused(put("name", second.bytes()), 400, "SHA-256");
    assert_eq!(put(&hash_name(b"no model"), b"no model").0, 400);
    assert_refused(put(&hash_name(b""), &vec![0; 8_000_000]), 413, "limit of 100000");
}

#[test]
fn strings_are_served_and_a_changed_file_is_read_again() {
    let folder = TempDir::new().unwrap();
    let mut builder = ModelBuilder::default();
    let (words, picks) = (builder.tensor(TensorType::String, &[2]), builder.ints(&[1, 0]));
    let swapped = builder.apply(Builtin::GATHER, &[words, picks], TensorType::String);
    std::fs::write(folder.path().join("m.tflite"), builder.finish(&[words], &[swapped])).unwrap();
    let server = start("0", |_, http| http.model_folder = Some(folder.path().into()));
    let metadata: Value = serde_json::from_str(&server.ask("GET", "/v2/models/m", &[], &[]).1).unwrap();
    let mut input = metadata["inputs"][0].clone();
    input["data"] = json!(["é\"", ""]);
    assert_eq!(infer(&server, "m", &json!({"inputs": [input]})).1["outputs"][0]["data"], json!(["", "é\""]));

    std::fs::write(folder.path().join("m.tflite"), model("signatures").bytes()).unwrap();
    assert_eq!(infer(&server, "m", &request("x", json!([1]), json!([4]))).1["outputs"][0]["data"], json!([-4.0]));
}

#[test]
fn state_needs_a_sequence_and_that_expires() {
    let server = start("0", |_, http| {
        http.model_folder = Some(MODELS.into());
        http.sequence_lifetime = Duration::from_millis(1);
    });
    let add = |parameters: Value| {
        let mut request = request("add_x:0", json!([1]), json!([2]));
        request["parameters"] = parameters;
        infer(&server, "variables", &request)
    };
    assert_refused(add(json!({})), 400, "needs a sequence_id");
    assert_eq!(add(json!({"sequence_id": 9, "sequence_start": true})).1["outputs"][0]["data"], json!([102.0]));
    eventually(|| server.metrics().contains("edgerun_sequences 0\n"));
    assert_refused(add(json!({"sequence_id": 9})), 409, "expired");
}

fn connect(server: &Running) -> TcpStream {
    let stream = TcpStream::connect(server.address.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

#[test]
fn an_endless_model_is_ended_overload_is_refused_and_abandoned_work_is_dropped() {
    let server = start("0", |settings, http| {
        settings.options = edgerun::Options::like_tensorflow_lite().time_limit(Duration::from_secs(2));
        settings.options = settings.options.clone().limit(edgerun::Limit::LoopIterations, u64::MAX);
        http.model_folder = Some(MODELS.into());
    });
    let mut spin = request("start", json!([1]), json!([1]));
    spin["parameters"] = json!({"signature": "spin"});
    let send = || {
        let (mut stream, body) = (connect(&server), spin.to_string());
        write!(stream, "POST /v2/models/signatures/infer HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())
            .unwrap();
        stream
    };
    let waiting = Vec::from_iter((0..50).map(|_| send()));
    eventually(|| server.metrics().contains("status=\"429\""));
    drop(waiting);
    eventually(|| ["reason=\"abandoned\"", "status=\"504\""].iter().all(|label| server.metrics().contains(label)));
    assert_eq!(infer(&server, "signatures", &request("x", json!([1]), json!([4]))).0, 200);
}

#[test]
fn idle_connections_are_closed_and_make_way() {
    let server = start("0", |_, http| http.idle_timeout = Duration::from_millis(50));
    assert_eq!(connect(&server).read(&mut [0]).unwrap(), 0);

    let server = start("0", |_, http| http.idle_timeout = PATIENCE * 2);
    let mut silent = Vec::from_iter((0..130).map(|_| connect(&server)));
    assert_eq!(silent[0].read(&mut [0]).unwrap(), 0);
    assert_eq!(server.ask("GET", "/v2/health/ready", &[], &[]).0, 200);
}

#[test]
fn an_address_that_others_can_reach_needs_a_token() {
    let error = Server::start(settings("0.0.0.0:0", |_, _| {})).err().unwrap();
    assert!(error.to_string().contains("needs --token-file"), "{error}");
}

#[test]
fn a_refused_start_opens_no_sequence_and_a_touched_file_loses_none() {
    let folder = TempDir::new().unwrap();
    let save = || std::fs::write(folder.path().join("m.tflite"), model("variables").bytes()).unwrap();
    save();
    let server = start("0", |_, http| http.model_folder = Some(folder.path().into()));
    let add = |value: Value, is_start: bool| {
        let mut request = request("add_x:0", json!([1]), json!([value]));
        request["parameters"] = json!({"sequence_id": "a", "sequence_start": is_start});
        infer(&server, "m", &request).1["outputs"][0]["data"].clone()
    };
    assert_eq!(add(json!("text"), true), Value::Null);
    assert!(server.metrics().contains("edgerun_sequences 0\n"));
    assert_eq!(add(json!(1), true), json!([101.0]));
    save();
    assert_eq!(add(json!(1), false), json!([102.0]));
}

#[test]
fn new_connections_displace_old_idle_ones_and_not_each_other() {
    let server = start("0", |_, http| http.idle_timeout = PATIENCE * 2);
    let ask = |mut stream: TcpStream| {
        stream.write_all(b"GET /v2/health/live HTTP/1.1\r\n\r\n").unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 200");
        stream
    };
    let _old = Vec::from_iter((0..128).map(|_| ask(connect(&server))));
    let new = Vec::from_iter((0..16).map(|_| connect(&server)));
    new.into_iter().for_each(|stream| drop(ask(stream)));
}
