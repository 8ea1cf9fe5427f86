//! L2_NORMALIZATION.

use edgerun_kernels::reference::normalize;

use super::prelude::*;
use super::unary::operands;

fn lower<'a>(node: &mut Node<'_, '_, 'a>, element: TensorType) -> Result<([Value<'a>; 2], u32)> {
    let activation = node.operator.options::<options::L2Norm>()?.activation;
    ensure(activation == 0, Problem::Option { name: "fused activation", value: activation.into() })?;
    let [input, output] = operands(node, element)?;
    Ok(([input, output], input.depth()?))
}

pub(super) const FLOAT: Implementation = implementation!(|node| {
    let ([input, output], depth) = lower(node, TensorType::Float32)?;
    node.emit(REFERENCE, &[bytes_of(&depth)], &[input.operand], &[output.operand])
}; "normalize" => |mut call| {
    let depth = *call.parameter::<u32>();
    let (reads, [output]) = call.open();
    normalize::float(depth as usize, reads.get(0), typed(output));
    DONE
});

pub(super) const fn bytes<T: Quantized + Element>() -> Implementation {
    implementation!(|node| {
        let ([input, output], depth) = lower(node, T::TYPE)?;
        let fits = output.affine()? == Affine { scale: 1.0 / 128.0, zero_point: T::LOWEST + 128 };
        ensure(fits, output.fault("must have a scale of 1/128, and zero in the middle of its type"))?;
        node.emit(
            REFERENCE, &[bytes_of(&depth), bytes_of(&input.affine()?.zero_point)], &[input.operand], &[output.operand],
        )
    }; "normalize" => |mut call| {
        let (depth, zero_point) = (*call.parameter::<u32>(), *call.parameter());
        let (reads, [output]) = call.open();
        normalize::bytes::<T>(depth as usize, zero_point, reads.get(0), typed(output));
        DONE
    })
}
