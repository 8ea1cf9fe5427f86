//! Tensors as typed slices and as real numbers.

use edgerun::{Error, Model, Options, Quantization, Session};
use edgerun_test_support::{Builtin, ModelBuilder, TensorType};

/// Its output is its input, with a scale of 0.5 and a zero point of 1 unless it is float32.
fn copier(element: TensorType, options: &Options) -> Result<Session, Error> {
    let mut model = ModelBuilder::default();
    let [input, output] = [(); 2].map(|()| model.tensor(element, &[1, 3]));
    if element != TensorType::Float32 {
        [input, output].into_iter().for_each(|tensor| model.quantize(tensor, 0.5, 1));
    }
    let shape = model.ints(&[-1, 3]);
    model.operator(Builtin::RESHAPE, &[input, shape], &[output]);
    Session::with_options(&Model::from_bytes(model.finish(&[input], &[output]))?, options)
}

#[test]
fn real_values_are_rounded_and_saturate() {
    let cases = [
        (TensorType::Uint8, [-0.5, 0.5, 127.0]),
        (TensorType::Int8, [-1.5, 0.5, 63.0]),
        (TensorType::Int16, [-1.5, 0.5, 1000.0]),
        (TensorType::Int32, [-1.5, 0.5, 1000.0]),
        (TensorType::Float32, [-1.25, 0.3, 1000.0]),
    ];
    for (element, expected) in cases {
        let mut session = copier(element, &Options::new()).unwrap();
        session.quantize_input(0, &[-1.25, 0.3, 1000.0]).unwrap();
        session.invoke().unwrap();
        assert_eq!(session.dequantize_output(0).unwrap(), expected, "{element}");
    }
    assert_eq!(Quantization { scale: 0.5, zero_point: 1 }.quantize::<i8>(f32::NEG_INFINITY), i8::MIN);
}

#[test]
fn a_wrong_type_length_or_position_is_an_error() {
    let mut session = copier(TensorType::Int8, &Options::new()).unwrap();
    session.set_input(0, &[1_i8, 2, 3]).unwrap();
    assert!(matches!(session.set_input(0, &[0_u8; 3]), Err(Error::WrongType { .. })));
    assert!(matches!(session.quantize_input(0, &[0.0; 4]), Err(Error::WrongCount { found: 4, needed: 3, .. })));
    assert!(matches!(session.quantize_input(1, &[]), Err(Error::NoSuchTensor { .. })));
    assert!(matches!(session.dequantize_output(1), Err(Error::NoSuchTensor { .. })));
    assert_eq!(session.input::<i8>(0).unwrap(), [1, 2, 3]);
}

#[test]
fn a_fixed_axis_changes_only_on_request() {
    let options = Options::new().input_shape(0, &[4, 3]);
    assert!(matches!(copier(TensorType::Int8, &options), Err(Error::InputShape { .. })));
    assert_eq!(
        copier(TensorType::Int8, &Options::like_tensorflow_lite().input_shape(0, &[4, 3])).unwrap().outputs()[0].shape,
        [4, 3]
    );
}
