//! A `ModelBackend` that answers any model with its first input.

use std::sync::Arc;

use edgerun::driver::{Availability, Backend, Interpreter, ModelBackend};
use edgerun::{Device, DeviceError, Error, Model, Options, Session, TensorInfo, Variables};
use edgerun_test_support::variables;

use super::{Hardware, npu};
use crate::run;

struct Echo(Arc<Hardware>);

impl ModelBackend for Echo {
    fn serves(&self, device: &Device) -> bool {
        *device == npu()
    }

    fn devices(&self) -> Vec<Availability> {
        vec![Availability::new(npu(), Ok("an echo".into()))]
    }

    fn load(
        &self,
        _: &Device,
        _: Arc<[u8]>,
        _: [&[TensorInfo]; 2],
        _: usize,
    ) -> Result<Box<dyn Interpreter>, DeviceError> {
        Ok(Box::new(Self(self.0.open())))
    }
}

impl Interpreter for Echo {
    fn run(&mut self, inputs: &[&[u8]], outputs: &mut [&mut [u8]]) -> Result<(), DeviceError> {
        self.0.start_job()?;
        outputs[0].copy_from_slice(inputs[0]);
        Ok(())
    }

    fn status(&self) -> Result<(), DeviceError> {
        self.0.status()
    }

    fn temperature(&self) -> Option<f32> {
        Some(40.0)
    }
}

fn negation() -> Model {
    Model::from_static(include_bytes!("../../../../../test-support/signatures.tflite")).unwrap()
}

fn with_echo(hardware: &Arc<Hardware>) -> Options {
    Options::new().backend(Backend::Models(Arc::new(Echo(Arc::clone(hardware)))))
}

#[test]
fn it_gets_the_model_at_each_shape_and_its_troubles_reach_the_caller() {
    let hardware = Arc::default();
    let mut session = Session::with_options(&negation(), &with_echo(&hardware).device(npu())).unwrap();
    assert_eq!(run(&mut session, &[3.0]), [3.0]);
    session.resize(&[(0, &[2])]).unwrap();
    assert_eq!(run(&mut session, &[4.0, 5.0]), [4.0, 5.0]);
    hardware.assert_troubles_reach(&mut session);
}

#[test]
fn a_pin_to_it_is_refused() {
    let options = with_echo(&Arc::default()).place("0=custom:npu".parse().unwrap());
    let error = Session::with_options(&negation(), &options).unwrap_err();
    assert_eq!(error.to_string(), "cannot place 0=custom:npu: custom:npu runs only whole models");
}

#[test]
fn it_shares_variables_with_no_other_session() {
    let model = Model::from_bytes(variables::model()).unwrap();
    for devices in [[npu(), Device::Cpu], [Device::Cpu, npu()]] {
        let variables = Variables::new();
        let options = with_echo(&Arc::default());
        let [mut first, mut second] =
            devices.map(|device| Session::with_options(&model, &options.clone().device(device)).unwrap());
        first.share_variables(&variables).unwrap();
        assert!(matches!(second.share_variables(&variables), Err(Error::StateCannotMove { .. })));
    }
}
