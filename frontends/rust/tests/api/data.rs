//! Data that makes no sense is an error when it is met, and the session goes on.

use edgerun::TensorType::{Bool, Float32, Int8, Int16, Int32};
use edgerun_test_support::{Builtin, Field, ModelBuilder};

use crate::load;

/// What a model makes of each of `indices`, which it takes as its tensor 0. Tensor 1 is the floats 5, 6 and 7.
fn outcomes<const N: usize>(
    indices: [i32; N],
    build: impl FnOnce(&mut ModelBuilder) -> i32,
) -> [Result<Vec<f32>, String>; N] {
    let mut model = ModelBuilder::default();
    let (index, _) = (model.tensor(Int32, &[1]), model.constant(Float32, &[3], &[5f32, 6.0, 7.0]));
    let output = build(&mut model);
    let mut session = load(model.finish(&[index], &[output])).unwrap();
    indices.map(|index| {
        session.input_mut(0).unwrap()[0] = index;
        session.invoke().map_err(|error| error.to_string())?;
        Ok(session.output(0).unwrap().to_vec())
    })
}

fn outside(operator: &str, index: i32, length: i32) -> Result<Vec<f32>, String> {
    Err(format!("operator 0 ({operator}): index {index} is outside an axis of length {length}"))
}

#[test]
fn gathers_check_their_indices() {
    for builtin in [Builtin::GATHER, Builtin::GATHER_ND] {
        let name = builtin.name().unwrap();
        let found = outcomes([3, -1, 2], |model| model.apply(builtin, &[1, 0], Float32));
        assert_eq!(found, [outside(name, 3, 3), outside(name, -1, 3), Ok(vec![7.0])]);
    }
}

/// LiteRT misreads packed rows of odd length.
#[test]
fn a_packed_embedding_checks_its_indices_and_has_rows_of_any_length() {
    let found = outcomes([2, i32::MIN, 1], |model| {
        let table = model.constant(edgerun::TensorType::Int4, &[2, 3], &[0x21u8, 0x43, 0xf5]);
        model.quantize(table, 0.5, 0);
        model.apply(Builtin::EMBEDDING_LOOKUP, &[0, table], Float32)
    });
    let refusal = |index| outside("EMBEDDING_LOOKUP", index, 2);
    assert_eq!(found, [refusal(2), refusal(i32::MIN), Ok(vec![2.0, 2.5, -0.5])]);
}

#[test]
fn a_slice_may_start_where_the_data_says() {
    let found = outcomes([2, -1, 1], |model| {
        let size = model.ints(&[2]);
        model.apply(Builtin::SLICE, &[1, 0, size], Float32)
    });
    assert_eq!(found, [outside("SLICE", 2, 2), outside("SLICE", -1, 2), Ok(vec![6.0, 7.0])]);

    let found = outcomes([3, -4, -1, 1], |model| {
        let step = model.ints(&[1]);
        let picked = model.apply(Builtin::STRIDED_SLICE, &[1, 0, 0, step], Float32);
        model.options(32, &[(4, Field::Int(1))]);
        picked
    });
    assert_eq!(found, [outside("STRIDED_SLICE", 3, 3), outside("STRIDED_SLICE", -4, 3), Ok(vec![7.0]), Ok(vec![6.0])]);
}

#[test]
fn updates_and_marks_stay_within_their_output() {
    let found = outcomes([i32::MAX, i32::MIN], |model| {
        let update = model.constant(Float32, &[2], &[1f32, 2.0]);
        model.apply(Builtin::DYNAMIC_UPDATE_SLICE, &[1, update, 0], Float32)
    });
    assert_eq!(found, [Ok(vec![5.0, 1.0, 2.0]), Ok(vec![1.0, 2.0, 7.0])]);

    let found = outcomes([2, -1, 1], |model| {
        let (depth, [on, off]) = (model.ints(&[2]), [1f32, 0.0].map(|value| model.constant(Float32, &[], &[value])));
        model.apply(Builtin::ONE_HOT, &[0, depth, on, off], Float32)
    });
    assert_eq!(found, [Ok(vec![0.0; 2]), Ok(vec![0.0; 2]), Ok(vec![0.0, 1.0])]);
}

#[test]
fn an_item_of_a_list_is_set_by_joining_the_slices_around_it() {
    let found = outcomes([0, 2, 3, -1], |model| {
        let ([zero, one, rest], item) =
            ([0, 1, -1].map(|value| model.ints(&[value])), model.constant(Float32, &[1], &[9f32]));
        let next = model.apply(Builtin::ADD, &[0, one], Int32);
        let [head, tail] = [[1, zero, 0], [1, next, rest]].map(|inputs| model.apply(Builtin::SLICE, &inputs, Float32));
        model.apply(Builtin::CONCATENATION, &[head, item, tail], Float32)
    });
    let refusal = Err("operator 3 (CONCATENATION): the item lies outside the list, whose size is fixed".into());
    assert_eq!(found, [Ok(vec![9.0, 6.0, 7.0]), Ok(vec![5.0, 6.0, 9.0]), refusal.clone(), refusal]);
}

#[test]
fn integer_arithmetic_without_a_result_is_an_error() {
    let cases = [
        (Builtin::DIV, 0, "division by zero"),
        (Builtin::FLOOR_DIV, 0, "division by zero"),
        (Builtin::FLOOR_MOD, 0, "division by zero"),
        (Builtin::POW, -1, "negative power"),
    ];
    for (builtin, bad, cause) in cases {
        let [refused, fine] = outcomes([bad, 1], |model| {
            let lowest = model.ints(&[i32::MIN]);
            let result = model.apply(builtin, &[lowest, 0], Int32);
            model.apply(Builtin::CAST, &[result], Float32)
        });
        assert!(refused.unwrap_err().contains(cause) && fine.is_ok(), "{builtin}");
    }
}

#[test]
fn quantized_arithmetic_without_a_result_is_an_error() {
    for (builtin, bad, cause) in
        [(Builtin::DIV, 0, "by zero"), (Builtin::SQRT, -1, "negative"), (Builtin::RSQRT, -1, "negative")]
    {
        let [refused, fine] = outcomes([bad, 1], |model| {
            let input = model.apply(Builtin::CAST, &[0], Int8);
            let result = model.apply(builtin, &[input, input], Int8);
            [input, result].into_iter().for_each(|tensor| model.quantize(tensor, 1.0, 0));
            model.apply(Builtin::DEQUANTIZE, &[result], Float32)
        });
        assert!(refused.unwrap_err().contains(cause), "{builtin}");
        assert_eq!(fine, Ok(vec![1.0]));
    }
}

/// LiteRT ignores the scales here.
#[test]
fn int16_values_of_unequal_scales_are_ordered_by_what_they_stand_for() {
    let found = outcomes([39, 40], |model| {
        let (fine, coarse) = (model.apply(Builtin::CAST, &[0], Int16), model.constant(Int16, &[1], &[10i16]));
        model.quantize(fine, 0.001, 0);
        model.quantize(coarse, 0.004, 0);
        let is_less = model.apply(Builtin::LESS, &[fine, coarse], Bool);
        model.apply(Builtin::CAST, &[is_less], Float32)
    });
    assert_eq!(found, [Ok(vec![1.0]), Ok(vec![0.0])]);
}

#[test]
fn the_largest_and_the_smallest_pass_over_nan_wherever_it_is() {
    let cases = [
        (Builtin::REDUCE_MAX, Float32, 2.0),
        (Builtin::REDUCE_MIN, Float32, 1.0),
        (Builtin::ARG_MAX, Int32, 2.0),
        (Builtin::ARG_MIN, Int32, 1.0),
    ];
    for (builtin, element, expected) in cases {
        let found = outcomes([0], |model| {
            let (values, axis) = (model.constant(Float32, &[4], &[f32::NAN, 1.0, 2.0, f32::NAN]), model.ints(&[0]));
            let result = model.apply(builtin, &[values, axis], element);
            model.apply(Builtin::CAST, &[result], Float32)
        });
        assert_eq!(found, [Ok(vec![expected])], "{builtin}");
    }
}

#[test]
fn a_relative_end_counts_from_where_the_slice_really_starts() {
    for (begin, begin_mask, expected) in [(-2, 0, [6.0, 7.0]), (-9, 0, [5.0, 6.0]), (1, 1, [5.0, 6.0])] {
        let found = outcomes([0], |model| {
            let [begin, length, step] = [begin, 2, 1].map(|value| model.ints(&[value]));
            let slice = model.apply(Builtin::STRIDED_SLICE, &[1, begin, length, step], Float32);
            model.options(32, &[(0, Field::Int(begin_mask)), (5, Field::Byte(1))]);
            slice
        });
        assert_eq!(found, [Ok(expected.into())]);
    }
}

#[test]
fn zeros_like_a_shape_can_start_a_slice() {
    let found = outcomes([0], |model| {
        let shape = model.apply(Builtin::SHAPE, &[1], Int32);
        let (zeros, rest) = (model.apply(Builtin::ZEROS_LIKE, &[shape], Int32), model.ints(&[-1]));
        model.apply(Builtin::SLICE, &[1, zeros, rest], Float32)
    });
    assert_eq!(found, [Ok(vec![5.0, 6.0, 7.0])]);
}
