//! A `PartitionBackend` that takes table look-ups.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use edgerun::TensorType::Int8;
use edgerun::driver::{Availability, Backend, Executable, Partition, PartitionBackend, Ran, Source, Work};
use edgerun::{Device, DeviceError, ErrorKind, Model, Options, Session};
use edgerun_test_support::{Builtin, Field, ModelBuilder};

use super::{Hardware, fault, npu};

struct Tables(Arc<Hardware>);

struct Compiled {
    hardware: Arc<Hardware>,
    partitions: Vec<Vec<Lookup>>,
}

struct Lookup {
    input: Range<usize>,
    table: Vec<u8>,
    output: Range<usize>,
}

impl PartitionBackend for Tables {
    fn serves(&self, device: &Device) -> bool {
        *device == npu()
    }

    fn devices(&self) -> Vec<Availability> {
        vec![Availability::new(npu(), Ok("a table engine".into()))]
    }

    fn refusal(&self, work: &Work) -> Option<&'static str> {
        (!matches!(work, Work::Table)).then_some("has only tables")
    }

    fn compile(&self, _: &Device, partitions: &[Partition]) -> Result<Box<dyn Executable>, DeviceError> {
        let lookups = |partition: &Partition| {
            Vec::from_iter(partition.nodes.iter().map(|node| {
                let [Source::Value(input), Source::Constant(table)] = node.reads[..] else { panic!("{node:?}") };
                let place = |value: usize| partition.values[value].clone();
                Lookup { input: place(input), table: table.into(), output: place(node.result) }
            }))
        };
        Ok(Box::new(Compiled { hardware: self.0.open(), partitions: partitions.iter().map(lookups).collect() }))
    }
}

impl Executable for Compiled {
    fn run(&mut self, index: usize, workspace: &mut [u8]) -> Result<Ran, DeviceError> {
        self.hardware.start_job()?;
        for Lookup { input, table, output } in &self.partitions[index] {
            let results = Vec::from_iter(workspace[input.clone()].iter().map(|&byte| table[usize::from(byte)]));
            workspace[output.clone()].copy_from_slice(&results);
        }
        Ok(Ran::Done)
    }

    fn status(&self) -> Result<(), DeviceError> {
        self.hardware.status()
    }

    fn temperature(&self) -> Option<f32> {
        Some(40.0)
    }
}

/// `logistic(tanh(x) + y)`, for lists of any length.
fn model() -> Model {
    let mut model = ModelBuilder::default();
    let quantizations = [(0.03, 0), (0.01, 0), (1.0 / 128.0, 0), (0.02, 0), (1.0 / 256.0, -128)];
    let [x, y, tanh, sum, output] = quantizations.map(|(scale, zero_point)| {
        let tensor = model.tensor(Int8, &[256]);
        model.quantize(tensor, scale, zero_point);
        model.set(tensor, 7, Field::Ints(vec![-1]));
        tensor
    });
    model.operator(Builtin::TANH, &[x], &[tanh]);
    model.operator(Builtin::ADD, &[tanh, y], &[sum]);
    model.operator(Builtin::LOGISTIC, &[sum], &[output]);
    Model::from_bytes(model.finish(&[x, y], &[output])).unwrap()
}

fn with_tables(hardware: &Arc<Hardware>) -> Options {
    Options::new().backend(Backend::Partitions(Arc::new(Tables(Arc::clone(hardware)))))
}

fn answer(session: &mut Session) -> Vec<u8> {
    for index in 0..2 {
        session.input_bytes_mut(index).unwrap().iter_mut().zip(0..=255).for_each(|(byte, value)| *byte = value);
    }
    session.invoke().unwrap();
    session.output_bytes(0).unwrap().into()
}

fn devices(session: &Session) -> Vec<Device> {
    session.placement().iter().map(|placed| placed.device.clone()).collect()
}

#[test]
fn it_gets_the_partitions_that_it_takes_and_gives_the_cpus_bytes() {
    let hardware = Arc::default();
    let mut on_cpu = Session::new(&model()).unwrap();
    let mut session = Session::with_options(&model(), &with_tables(&hardware).device(npu())).unwrap();
    assert_eq!(devices(&session), [npu(), Device::Cpu, npu()]);
    assert_eq!(session.placement()[1].reason.as_deref(), Some("custom:npu has only tables"));
    assert_eq!(answer(&mut session), answer(&mut on_cpu));
    assert_eq!(hardware.runs(), 2);

    for length in [100, 256, 100] {
        for session in [&mut session, &mut on_cpu] {
            session.resize(&[(0, &[length]), (1, &[length])]).unwrap();
        }
        assert_eq!(answer(&mut session), answer(&mut on_cpu));
    }
    assert_eq!(hardware.runs(), 8);
    assert_eq!(hardware.openings.load(Ordering::Relaxed), 2, "each shape is compiled once");
}

#[test]
fn an_operator_can_be_pinned_to_it() {
    let hardware = Arc::default();
    let options = with_tables(&hardware).place("LOGISTIC=custom:npu".parse().unwrap());
    let mut session = Session::with_options(&model(), &options).unwrap();
    assert_eq!(devices(&session), [Device::Cpu, Device::Cpu, npu()]);
    assert_eq!(answer(&mut session), answer(&mut Session::new(&model()).unwrap()));
    assert_eq!(hardware.runs(), 1);
}

#[test]
fn without_its_back_end_it_is_absent() {
    for options in [Options::new().device(npu()), Options::new().place("0=custom:npu".parse().unwrap())] {
        let error = Session::with_options(&model(), &options).unwrap_err();
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains("Options::backend"), "{error}");
    }
}

#[test]
fn its_troubles_reach_the_caller() {
    let hardware = Arc::default();
    let mut session = Session::with_options(&model(), &with_tables(&hardware).device(npu())).unwrap();
    hardware.assert_troubles_reach(&mut session);

    hardware.drops_jobs.store(true, Ordering::Relaxed);
    session.invoke().unwrap_err();
    assert_eq!(session.health()[0].status, Err(fault()));
}
