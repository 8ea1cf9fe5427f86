//! A `Driver` for models whose negation has been compiled. It reports failures by `take_failure`, as drivers that were
//! written for the first release do; the Coral's implements `run`.

use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use edgerun::TensorType::Float32;
use edgerun::custom::{CustomCall, CustomNode, CustomOperator};
use edgerun::driver::{Accelerator, Driver};
use edgerun::{Device, DeviceError, Error, Model, Options, Session};
use edgerun_test_support::{Builtin, Field, ModelBuilder};

use super::{Hardware, npu};
use crate::run;

const OPERATOR: &str = "CompiledNegation";

struct Negator {
    hardware: Arc<Hardware>,
    failure: Mutex<Option<DeviceError>>,
}

impl Negator {
    fn on(hardware: &Arc<Hardware>) -> Self {
        Self { hardware: Arc::clone(hardware), failure: Mutex::default() }
    }
}

impl Driver for Negator {
    fn any_device(&self) -> Device {
        npu()
    }

    fn serves(&self, device: &Device) -> bool {
        *device == npu()
    }

    fn operator(&self) -> Arc<dyn CustomOperator + Send + Sync> {
        Arc::new(Self::on(&Arc::default()))
    }

    fn twin_path(&self, _: &Path) -> Option<PathBuf> {
        None
    }

    fn attached(&self) -> Result<Vec<Device>, DeviceError> {
        Ok(vec![npu()])
    }

    fn open(&self, _: &Device, _: &Model) -> Result<Arc<dyn Accelerator>, DeviceError> {
        Ok(Arc::new(Self::on(&self.hardware.open())))
    }
}

impl CustomOperator for Negator {
    fn name(&self) -> &str {
        OPERATOR
    }

    fn prepare(&self, node: &mut CustomNode) -> Result<(), &'static str> {
        let shape = node.input(0).ok_or("it needs an input")?.shape;
        node.set_output_shape(0, &shape);
        Ok(())
    }

    fn invoke(&self, call: CustomCall) -> Result<(), &'static str> {
        if let Err(error) = self.hardware.start_job() {
            *self.failure.lock().unwrap() = Some(error);
            return Err("the NPU failed");
        }
        let values: &[f32] = bytemuck::cast_slice(call.input(0));
        if values.iter().any(|value| value.is_nan()) {
            return Err("the input is not a number");
        }
        let results: &mut [f32] = bytemuck::cast_slice_mut(call.outputs[0]);
        results.iter_mut().zip(values).for_each(|(result, value)| *result = -value);
        Ok(())
    }
}

impl Accelerator for Negator {
    fn device(&self) -> Device {
        npu()
    }

    fn status(&self) -> Result<(), DeviceError> {
        self.hardware.status()
    }

    fn take_failure(&self) -> Option<DeviceError> {
        self.failure.lock().unwrap().take()
    }

    fn temperature(&self) -> Result<f32, DeviceError> {
        Ok(40.0)
    }

    fn resets(&self) -> u64 {
        0
    }

    fn fork(&self) -> Arc<dyn Accelerator> {
        Arc::new(Self::on(&self.hardware))
    }
}

fn negation(is_compiled: bool) -> Model {
    let mut model = ModelBuilder::default();
    let [input, output] = [(); 2].map(|()| model.tensor(Float32, &[1]));
    model.set(input, 7, Field::Ints(vec![-1]));
    if is_compiled {
        model.custom(OPERATOR, &[], &[input], &[output]);
    } else {
        model.operator(Builtin::NEG, &[input], &[output]);
    }
    Model::from_bytes(model.finish(&[input], &[output])).unwrap()
}

#[test]
fn its_troubles_reach_the_caller_and_its_refusals_are_not_the_devices_fault() {
    let hardware = Arc::default();
    let mut session = Session::with_options(&negation(true), &Options::new().driver(Negator::on(&hardware))).unwrap();
    assert_eq!(run(&mut session, &[3.0]), [-3.0]);
    hardware.assert_troubles_reach(&mut session);

    session.set_input(0, &[f32::NAN]).unwrap();
    let error = session.invoke().unwrap_err();
    assert!(matches!(error, Error::Invoke(_)) && error.to_string().ends_with("is not a number"), "{error}");
}

#[test]
fn a_resize_keeps_the_open_device_and_the_twin() {
    let hardware = Arc::default();
    let options = Options::new().driver(Negator::on(&hardware)).cpu_model(negation(false));
    let mut session = Session::with_options(&negation(true), &options).unwrap();
    session.resize(&[(0, &[2])]).unwrap();
    assert_eq!(run(&mut session, &[1.0, 2.0]), [-1.0, -2.0]);
    assert_eq!((session.device(), hardware.runs(), hardware.openings.load(Ordering::Relaxed)), (npu(), 1, 1));

    hardware.drops_jobs.store(true, Ordering::Relaxed);
    assert_eq!(run(&mut session, &[3.0, 4.0]), [-3.0, -4.0]);
    assert_eq!(session.device(), Device::Cpu);
}

#[test]
fn no_twin_stands_in_unless_the_cpu_is_listed_and_it_takes_no_other_model() {
    let hardware = Arc::default();
    let options = Options::new().driver(Negator::on(&hardware)).device(npu()).cpu_model(negation(false));
    hardware.assert_troubles_reach(&mut Session::with_options(&negation(true), &options).unwrap());
    assert!(matches!(Session::with_options(&negation(false), &options), Err(Error::NotCompiled { .. })));
}
