//! A server as a session's device.

use edgerun::remote::HttpClient;
use edgerun::{Device, Error, Model, Pipeline, Session};
use edgerun_test_support::detector;
use tempfile::TempDir;

use crate::{MODELS, eventually, model, on, start};

fn call(session: &mut Session, values: &[f32]) -> Result<Vec<f32>, Error> {
    session.resize(&[(0, &[values.len()][..])])?;
    session.input_mut(0)?.copy_from_slice(values);
    session.invoke()?;
    Ok(session.output(0)?.to_vec())
}

fn socket(folder: &TempDir) -> String {
    format!("unix:{}/socket", folder.path().display())
}

#[test]
fn a_lost_server_falls_back_and_returns_and_says_so() {
    let folder = TempDir::new().unwrap();
    let address = socket(&folder);
    let mut session = Session::with_options(&model("signatures"), &on(&[&address, "cpu"])).unwrap();
    for _ in 0..2 {
        assert_eq!(call(&mut session, &[1.0, 2.0]).unwrap(), [-1.0, -2.0]);
        assert_eq!((session.device(), session.remote_device()), (Device::Cpu, None));
        assert!(session.fallback().unwrap().contains("cannot be reached"));

        let _server = start(&address, |_, _| {});
        eventually(|| {
            assert_eq!(call(&mut session, &[3.0; 3]).unwrap(), [-3.0; 3]);
            session.device().to_string() == address
        });
        assert_eq!((session.remote_device(), session.fallback()), (Some("cpu"), None));
    }
}

#[test]
fn each_session_has_its_own_state_and_never_goes_on_without_it() {
    let folder = TempDir::new().unwrap();
    let address = socket(&folder);
    let server = start(&address, |_, _| {});
    let adder = model("variables").with_signature("add").unwrap();
    let mut first = Session::with_options(&adder, &on(&[&address, "cpu"])).unwrap();
    let mut second = first.fork().unwrap();
    assert_eq!(call(&mut first, &[1.0]).unwrap(), [101.0]);
    assert_eq!(call(&mut second, &[5.0]).unwrap(), [105.0]);
    assert_eq!(call(&mut first, &[1.0, 2.0]).unwrap(), [104.0]);

    drop(server);
    assert!(call(&mut first, &[1.0]).is_err());
    let _server = start(&address, |_, _| {});
    eventually(|| call(&mut first, &[1.0]).unwrap_err().to_string().contains("the sequence is not open"));
    first.reset();
    assert_eq!(call(&mut first, &[7.0]).unwrap(), [107.0]);
}

#[test]
fn a_reset_or_a_closed_session_leaves_no_sequence_behind() {
    let server = start("0", |_, _| {});
    let mut session = Session::with_options(&model("variables"), &on(&[&server.address])).unwrap();
    for _ in 0..3 {
        assert_eq!(call(&mut session, &[1.0]).unwrap(), [101.0]);
        assert!(server.metrics().contains("edgerun_sequences 1\n"));
        session.reset();
    }
    drop(session);
    assert!(server.metrics().contains("edgerun_sequences 0\n"));
}

#[test]
fn a_model_that_was_unloaded_is_uploaded_again() {
    let server = start("0", |_, http| http.max_models = 1);
    let mut negator = Session::with_options(&model("signatures"), &on(&[&server.address])).unwrap();
    let mut other =
        Session::with_options(&Model::from_bytes(detector::model(false)).unwrap(), &on(&[&server.address])).unwrap();
    for _ in 0..2 {
        assert_eq!(call(&mut negator, &[1.0]).unwrap(), [-1.0]);
        other.invoke().unwrap();
    }
    assert!(server.metrics().contains("edgerun_models 1\n"));
}

#[test]
fn without_uploads_the_servers_own_files_are_found_by_their_hash_with_the_token() {
    let server = start("0", |settings, http| {
        settings.max_upload_bytes = None;
        http.model_folder = Some(MODELS.into());
        http.token = Some("secret".parse().unwrap());
    });
    let open = |model: &Model, token| {
        Session::with_options(model, &HttpClient::new().token(token).apply(on(&[&server.address])))
    };
    assert_eq!(call(&mut open(&model("signatures"), "secret").unwrap(), &[1.0]).unwrap(), [-1.0]);
    assert!(open(&model("signatures"), "secre").unwrap_err().to_string().contains("EDGERUN_TOKEN"));
    let unknown = Model::from_bytes(detector::model(false)).unwrap();
    assert!(open(&unknown, "secret").unwrap_err().to_string().contains("uploads are turned off"));
}

#[test]
fn a_call_to_a_silent_server_ends_at_its_deadline() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let client = HttpClient::new().timeout(std::time::Duration::from_millis(50));
    let options = client.apply(on(&[&format!("http://{}", silent.local_addr().unwrap())]));
    let error = Session::with_options(&model("signatures"), &options).unwrap_err();
    assert!(error.to_string().contains("did not answer in time"), "{error}");
}

#[test]
fn servers_make_a_pool_that_outlasts_one_of_them() {
    let mut servers = vec![start("0", |_, _| {}), start("0", |_, _| {})];
    let mut pool = Pipeline::pool(&model("signatures"), &on(&[&servers[0].address, &servers[1].address])).unwrap();
    let mut round = || {
        (0..2).for_each(|value| pool.submit(&[(value as f32).to_le_bytes()]).unwrap());
        for value in 0..2 {
            assert_eq!(pool.receive().unwrap().unwrap().output_bytes(0).unwrap(), (-(value as f32)).to_le_bytes());
        }
    };
    eventually(|| {
        round();
        servers.iter().all(|server| server.metrics().contains("latency_seconds_count"))
    });
    servers.pop();
    (0..10).for_each(|_| round());
}
