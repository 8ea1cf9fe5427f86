use edgerun::{Device, ErrorKind, Isa, Model, Options, Session, ThreadPool, inspect};
use edgerun_test_support::{npy_data, sample};

fn sample_model() -> Model {
    Model::open(sample("model.tflite")).unwrap()
}

fn assert_golden(session: &mut Session) {
    let input = npy_data(&sample("input.npy"));
    session.input_bytes_mut(0).unwrap().copy_from_slice(&input);
    for _ in 0..2 {
        session.invoke().unwrap();
        assert_eq!(session.output_bytes(0).unwrap(), npy_data(&sample("expected.npy")), "{session:?}");
        assert_eq!(session.input_bytes_mut(0).unwrap(), input, "the input was overwritten");
    }
}

#[test]
fn every_setting_gives_the_golden_and_says_what_it_used() {
    let settings = [
        (Options::new().threads(1).isa(Isa::Portable), Device::Cpu, 1),
        (Options::new().threads(7), Device::Cpu, 7),
        (Options::new().threads(7).device(Device::CpuReference), Device::CpuReference, 1),
    ];
    for (options, device, threads) in settings {
        let mut session = Session::with_options(&sample_model(), &options).unwrap();
        assert_golden(&mut session);
        assert_eq!(session.placement()[0].kernel.starts_with("simd"), device == Device::Cpu);
        assert_eq!((session.device(), session.threads()), (device, threads));
        assert_eq!(inspect(&sample_model(), &options).unwrap().arena_bytes, Some(session.arena_bytes()));
    }
}

#[test]
fn forks_run_side_by_side() {
    let session = Session::new(&sample_model()).unwrap();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            let mut fork = session.fork().unwrap();
            scope.spawn(move || assert_golden(&mut fork));
        }
    });
}

#[test]
fn sessions_that_share_a_pool_run_side_by_side() {
    let options = Options::new().thread_pool(&ThreadPool::new(3).unwrap());
    std::thread::scope(|scope| {
        for _ in 0..3 {
            let mut session = Session::with_options(&sample_model(), &options).unwrap();
            assert_eq!(session.threads(), 3);
            scope.spawn(move || (0..20).for_each(|_| assert_golden(&mut session)));
        }
    });
    let threads = |options| Session::with_options(&sample_model(), &options).unwrap().threads();
    assert_eq!(threads(options.clone().threads(2)), 2);
    assert_eq!(threads(options.device(Device::CpuReference)), 1);
    assert_eq!(ThreadPool::new(0).unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn static_bytes_are_used_where_they_are_at_any_alignment() {
    let file = std::fs::read(sample("model.tflite")).unwrap();
    for offset in 0..4 {
        let bytes = &[&[0; 4][..offset], &file].concat().leak()[offset..];
        let model = Model::from_static(bytes).unwrap();
        assert!(std::ptr::eq(model.bytes(), bytes));
        for device in [Device::Cpu, Device::CpuReference] {
            assert_golden(&mut Session::with_options(&model, &Options::new().device(device)).unwrap());
        }
    }
    assert_eq!(Model::from_static(b"no model").unwrap_err().kind(), ErrorKind::Model);
}

#[test]
fn wrong_calls_name_the_mistake() {
    let mut session = Session::new(&sample_model()).unwrap();
    assert_eq!(session.input_mut::<f32>(0).unwrap_err().to_string(), "the tensor is int8, not float32");
    assert_eq!(session.output::<i8>(1).unwrap_err().to_string(), "the model has no output 1: it has 1");
    let refusal = |options| Session::with_options(&sample_model(), &options).unwrap_err().kind();
    assert_eq!(refusal(Options::new().threads(0)), ErrorKind::Usage);
    assert_eq!(
        refusal(Options::new().isa(if cfg!(target_arch = "x86_64") { Isa::Neon } else { Isa::Avx2 })),
        ErrorKind::Device
    );
}

#[test]
fn a_file_that_is_cut_short_or_replaced_does_not_reach_its_model() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.tflite");
    let original = std::fs::read(sample("model.tflite")).unwrap();
    std::fs::write(&path, &original).unwrap();
    let model = Model::open(&path).unwrap();
    // The reference kernels read their weights in place, at every invocation.
    let options = Options::new().device(Device::CpuReference);
    let mut earlier = Session::with_options(&model, &options).unwrap();
    for replacement in [vec![], vec![0xff; original.len()]] {
        std::fs::write(&path, replacement).unwrap();
        for session in [&mut earlier, &mut Session::with_options(&model, &options).unwrap()] {
            session.input_bytes_mut(0).unwrap().copy_from_slice(&npy_data(&sample("input.npy")));
            session.invoke().unwrap();
            assert_eq!(session.output_bytes(0).unwrap(), npy_data(&sample("expected.npy")));
        }
    }
}
