//! `TfLiteInterpreter`.

use std::ffi::{c_char, c_int};
use std::ptr::null;
use std::sync::Arc;

use edgerun_session::life_cycle;

use crate::boundary::{Fault, Status, list, status, value};
use crate::delegates::DELEGATES;
use crate::fork::{Brief, Calls};
use crate::graph::{Graph, Shared, at};
use crate::handles::{Handle, NULL, Registry};
use crate::model::MODELS;
use crate::options::Settings;
use crate::signature::Signature;

pub static INTERPRETERS: Registry<Interpreter> = Registry::new("interpreter");

pub struct Interpreter {
    pub main: Arc<Graph>,
    pub signatures: Vec<Arc<Signature>>,
    settings: Brief<Settings>,
}

impl Interpreter {
    fn new(model: Handle, settings: &Settings) -> Result<Self, Fault> {
        let model = MODELS.get(model)?;
        let options = settings.options()?;
        settings.registrations.iter().try_for_each(|registration| registration.check(&model, &options))?;
        let variables = life_cycle::variables_for(&model)?;
        let shared = Shared {
            settings: life_cycle::Settings { options, variables, keeps_addresses: true },
            reporter: settings.reporter,
            is_cancellable: settings.is_cancellable,
            calls: Calls::default(),
        };
        let main = Graph::new((*model).clone(), 0, Arc::new(shared))?;
        Ok(Self { signatures: Signature::all(&model, &main)?, main, settings: Brief::new(settings.clone()) })
    }

    fn add_delegate(&self, delegate: Handle) -> Result<(), Fault> {
        let mut settings = self.settings.with(|settings| settings.clone());
        settings.delegates.push(Some(DELEGATES.get(delegate)?));
        let options = settings.options()?;
        self.settings.with(|old| *old = settings);
        let others = self.signatures.iter().map(|signature| &signature.graph);
        let mut graphs = [&self.main].into_iter().chain(others.filter(|graph| !Arc::ptr_eq(graph, &self.main)));
        graphs.try_for_each(|graph| graph.set_options(&options))
    }
}

fn with_main<T>(interpreter: Handle, work: impl FnOnce(&Arc<Graph>) -> Result<T, Fault>) -> Result<T, Fault> {
    INTERPRETERS.get(interpreter)?.main.reporting(work)
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterCreate(model: Handle, options: Handle) -> Handle {
    value(NULL, || {
        let settings = Settings::of(options)?;
        Ok(INTERPRETERS.add(Interpreter::new(model, &settings).map_err(|fault| fault.to(settings.reporter))?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterDelete(interpreter: Handle) {
    INTERPRETERS.delete(interpreter);
}

/// The functions that inputs and outputs both have.
macro_rules! sides {
    ($($list:ident: $count:ident, $indices:ident, $index:ident, $tensor:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $count(interpreter: Handle) -> i32 {
            value(-1, || with_main(interpreter, |graph| Ok(graph.$list.len() as i32)))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $indices(interpreter: Handle) -> *const c_int {
            value(null(), || with_main(interpreter, |graph| Ok(graph.$list.as_ptr())))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $index(interpreter: Handle, position: i32) -> i32 {
            value(-1, || with_main(interpreter, |graph| at(&graph.$list, position).copied()))
        }

        #[unsafe(no_mangle)]
        extern "C" fn $tensor(interpreter: Handle, position: i32) -> Handle {
            value(NULL, || with_main(interpreter, |graph| graph.handle(*at(&graph.$list, position)?)))
        }
    )*};
}

sides! {
    inputs: TfLiteInterpreterGetInputTensorCount, TfLiteInterpreterInputTensorIndices,
        TfLiteInterpreterGetInputTensorIndex, TfLiteInterpreterGetInputTensor;
    outputs: TfLiteInterpreterGetOutputTensorCount, TfLiteInterpreterOutputTensorIndices,
        TfLiteInterpreterGetOutputTensorIndex, TfLiteInterpreterGetOutputTensor;
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetTensor(interpreter: Handle, number: c_int) -> Handle {
    value(NULL, || with_main(interpreter, |graph| graph.handle(number)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn TfLiteInterpreterResizeInputTensor(
    interpreter: Handle,
    position: i32,
    sizes: *const c_int,
    rank: i32,
) -> Status {
    // SAFETY: the header asks for `rank` sizes.
    let sizes = unsafe { list(sizes, rank) };
    status(|| with_main(interpreter, |graph| graph.resize(*at(&graph.inputs, position)?, sizes?)))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterAllocateTensors(interpreter: Handle) -> Status {
    status(|| with_main(interpreter, |graph| graph.allocate()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterInvoke(interpreter: Handle) -> Status {
    status(|| with_main(interpreter, |graph| graph.invoke()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterCancel(interpreter: Handle) -> Status {
    status(|| with_main(interpreter, |graph| graph.cancel()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterResetVariableTensors(interpreter: Handle) -> Status {
    status(|| with_main(interpreter, |graph| graph.reset()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetSignatureCount(interpreter: Handle) -> i32 {
    value(-1, || Ok(INTERPRETERS.get(interpreter)?.signatures.len() as i32))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetSignatureKey(interpreter: Handle, position: i32) -> *const c_char {
    value(null(), || Ok(at(&INTERPRETERS.get(interpreter)?.signatures, position)?.key.as_ptr()))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterModifyGraphWithDelegate(interpreter: Handle, delegate: Handle) -> Status {
    status(|| {
        let interpreter = INTERPRETERS.get(interpreter)?;
        interpreter.main.reporting(|_| interpreter.add_delegate(delegate))
    })
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetVariableTensorCount(interpreter: Handle) -> i32 {
    value(-1, || with_main(interpreter, |graph| Ok(graph.variable_tensors()?.len() as i32)))
}

#[unsafe(no_mangle)]
extern "C" fn TfLiteInterpreterGetVariableTensor(interpreter: Handle, position: i32) -> Handle {
    value(NULL, || with_main(interpreter, |graph| graph.handle(*at(&graph.variable_tensors()?, position)?)))
}
