//! Sessions that are given a pool start no threads. The count is for the whole process, so this test is alone in it.

#![cfg(target_os = "linux")]

use edgerun::{Model, Options, Session, ThreadPool};
use edgerun_test_support::sample;

fn thread_count() -> usize {
    std::fs::read_dir("/proc/self/task").unwrap().count()
}

#[test]
fn sessions_forks_and_resizes_use_the_threads_of_their_pool() {
    let model = Model::open(sample("model.tflite")).unwrap();
    let before = thread_count();
    let options = Options::like_tensorflow_lite().thread_pool(&ThreadPool::new(4).unwrap());
    let mut sessions = Vec::from_iter((0..3).map(|_| Session::with_options(&model, &options).unwrap()));
    sessions.push(sessions[0].fork().unwrap());
    sessions[1].resize(&[(0, &[2, 64, 64, 3])]).unwrap();
    sessions.iter_mut().for_each(|session| session.invoke().unwrap());
    assert_eq!(thread_count(), before + 3);

    let _alone = Session::with_options(&model, &options.clone().threads(4)).unwrap();
    assert_eq!(thread_count(), before + 6);
}
