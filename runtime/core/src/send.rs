//! An interpreter that can move between threads, tasks and interrupt handlers.

use edgerun_kernels::Cpu;

use crate::plan::{Constants, Header};
use crate::{CustomOperator, CustomOperators, EndpointInfo, Error, Host, Interpreter, Operator, OperatorSet, Plan};

/// Custom operators that any thread may call.
struct SyncOperators<'a>(&'a [&'a (dyn CustomOperator + Sync)]);

impl CustomOperators for SyncOperators<'_> {
    fn get(&self, index: usize) -> Option<&dyn CustomOperator> {
        self.0.get(index).map(|&operator| operator as _)
    }
}

/// An [`Interpreter`] that is `Send`, as a resource of RTIC or the contents of a static mutex must be.
///
/// ```
/// use edgerun_core::{Arena, Interpreter, OperatorSet, SendInterpreter, Target};
/// use std::sync::Mutex;
///
/// static MODEL: &[u8] = include_bytes!("../../../examples/sample/model.tflite");
/// static SHARED: Mutex<Option<SendInterpreter>> = Mutex::new(None);
///
/// let arena = Box::leak(Box::new(Arena::<40_000>::new()));
/// let interpreter = Interpreter::new(MODEL, OperatorSet::ALL, Target::small(), arena)?;
/// *SHARED.lock().unwrap() = Some(interpreter.into_send()?);
///
/// std::thread::spawn(|| SHARED.lock().unwrap().as_mut().unwrap().invoke()).join().unwrap()?;
/// # Ok::<(), edgerun_core::Error>(())
/// ```
pub struct SendInterpreter<'a> {
    constants: Constants<'a>,
    header: &'a Header,
    cpu: Cpu,
    builtin: &'a [Operator],
    custom: SyncOperators<'a>,
    /// Through a pointer, so that firmware without custom operators does not link the code that calls them.
    add_custom: for<'s> fn(OperatorSet<'s>, &'s dyn CustomOperators) -> OperatorSet<'s>,
    workspace: &'a mut [u8],
}

impl<'a> Interpreter<'a> {
    /// This interpreter, as one that is `Send`. If its operator set has custom operators, that is [`Error::Mismatch`]; use
    /// [`into_send_with`](Self::into_send_with).
    pub fn into_send(self) -> Result<SendInterpreter<'a>, Error> {
        if self.plan.operators.custom_count() > 0 {
            return Err(Error::Mismatch("operator set"));
        }
        Ok(self.with_operators(&[], |operators, _| operators))
    }

    /// This interpreter, as one that is `Send`. `custom` lists the custom operators of its set once more, in the same
    /// order, to show that they are `Sync`.
    pub fn into_send_with(self, custom: &'a [&'a (dyn CustomOperator + Sync)]) -> Result<SendInterpreter<'a>, Error> {
        let planned_with = self.plan.operators.customs().map(|operator| operator.name());
        if !planned_with.eq(custom.iter().map(|operator| operator.name())) {
            return Err(Error::Mismatch("operator set"));
        }
        Ok(self.with_operators(custom, |operators, custom| operators.with_custom(custom)))
    }

    fn with_operators(
        self,
        custom: &'a [&'a (dyn CustomOperator + Sync)],
        add_custom: for<'s> fn(OperatorSet<'s>, &'s dyn CustomOperators) -> OperatorSet<'s>,
    ) -> SendInterpreter<'a> {
        let Plan { constants, operators, header, cpu } = self.plan;
        let custom = SyncOperators(custom);
        SendInterpreter {
            constants,
            header,
            cpu,
            builtin: operators.builtin,
            custom,
            add_custom,
            workspace: self.workspace,
        }
    }
}

impl<'a> SendInterpreter<'a> {
    /// The plan without its custom operators, which serves for all but invoking it.
    fn view(&self) -> Plan<'a> {
        Plan {
            constants: self.constants,
            operators: OperatorSet::new(self.builtin),
            header: self.header,
            cpu: self.cpu,
        }
    }

    /// The name, type, shape and quantization of input `index`.
    pub fn input_info(&self, index: usize) -> Option<EndpointInfo<'a>> {
        self.view().input_info(index)
    }

    /// The name, type, shape and quantization of output `index`.
    pub fn output_info(&self, index: usize) -> Option<EndpointInfo<'a>> {
        self.view().output_info(index)
    }

    /// The bytes of input `index`. With [`Target::small`](crate::Target::small), fill them before every invocation.
    pub fn input_mut(&mut self, index: usize) -> Option<&mut [u8]> {
        self.view().input_mut(self.workspace, index)
    }

    /// The bytes of output `index`. With [`Target::small`](crate::Target::small), filling an input may overwrite them.
    pub fn output(&self, index: usize) -> Option<&[u8]> {
        self.view().output(self.workspace, index)
    }

    /// Runs the model once, on this thread.
    pub fn invoke(&mut self) -> Result<(), Error> {
        self.invoke_on(Host::default())
    }

    /// Runs the model once, with the caller's threads and monitor.
    pub fn invoke_on(&mut self, host: Host) -> Result<(), Error> {
        let view = self.view();
        let plan = Plan { operators: (self.add_custom)(view.operators, &self.custom), ..view };
        plan.invoke(self.workspace, host)
    }

    /// Puts the model's state back to how it was loaded.
    pub fn reset(&mut self) -> Result<(), Error> {
        self.view().reset(self.workspace)
    }
}
