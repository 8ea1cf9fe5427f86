//! The names that the release's crates re-export from one another, which cargo-semver-checks does not follow.
//! If one is removed, this does not compile.

#![allow(unused_imports, reason = "the imports are the check")]

mod of_edgerun {
    #[cfg(feature = "tflite")]
    use edgerun::backends::TfliteBackend;
    #[cfg(feature = "xla")]
    use edgerun::backends::{OFFLINE_TPU_SETTINGS, XlaBackend};
    use edgerun::custom::{CustomCall, CustomNode, CustomOperator, CustomTensor, Quantization as _, Shape};
    #[cfg(feature = "edgetpu")]
    use edgerun::edgetpu::{
        Check, Clock, Diagnosis, EdgeTpu, EdgeTpuSettings, UnknownClock, UsbTrace, Verdict, segment_paths,
    };
    use edgerun::engine::{Builtin, Error as _, Limits, OperatorError, Problem};
    #[cfg(feature = "tasks")]
    use edgerun::tasks;
    use edgerun::{
        Answer, Availability, BadPin, Comparison, Device, DeviceError, Drift, Element, Error, ErrorKind, Health,
        InputKey, Inspection, Interrupt, Ir, Isa, Layer, Limit, LiteRt, Model, Options, Pin, Placement, PortPath,
        Quantization, Quantized, Share, StageReport, Stick, TensorInfo, TensorType, Tolerance, Trouble, UnknownDevice,
        UnknownIr, UnknownIsa, Unsupported, Xla,
    };
}

mod of_core {
    use edgerun_core::{Builtin, Cpu, Isa, Model, OneThread, OpCode, Quantization, TensorType, Threads};
}

mod of_session {
    use edgerun_session::driver::{Function, Work};
    use edgerun_session::{Element, Isa, Limit, TensorType, UnknownIsa};
}
