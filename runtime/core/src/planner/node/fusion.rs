//! Work that one operator does for another, and copies that the memory plan saves.

use edgerun_model::{Builtin, OpCode, Operator};

use super::Node;
use crate::error::Result;
use crate::planner::Value;
use crate::planner::tensors::{Home, NOT_EARLY};

/// What is added before and after the rows, and before and after the columns.
type Margins = [[u32; 2]; 2];

impl<'a> Node<'_, '_, 'a> {
    fn may_fuse(&self) -> bool {
        self.graph.settings.fuses() && !self.is_folded && !self.graph.is_shared
    }

    /// The input of a PAD and its margins, if it adds a few zeros to rows and columns alone.
    fn spatial_padding(&mut self, pad: &Operator) -> Result<Option<(Value<'a>, Margins)>> {
        let (Some(input), Some(margins), None) = (pad.input(0), pad.input(1), pad.input(2)) else { return Ok(None) };
        let (input, margins) = (self.value(input)?, self.value(margins)?);
        if input.shape.len() != 4 || margins.shape.count() != 8 || input.is_state {
            return Ok(None);
        }
        let margin =
            |index| self.known_int(&margins, index).ok().and_then(|margin| u8::try_from(margin).ok()).map(u32::from);
        Ok(match core::array::from_fn(margin) {
            [Some(0), Some(0), Some(top), Some(bottom), Some(left), Some(right), Some(0), Some(0)] => {
                Some((input, [[top, bottom], [left, right]]))
            }
            _ => None,
        })
    }

    /// Makes this PAD take no step, if only the convolution that follows reads it, and says whether it did.
    pub(crate) fn leave_padding_to_next(&mut self) -> Result<bool> {
        if !self.may_fuse() {
            return Ok(false);
        }
        let (index, pad) = (self.output_index(0)?, self.operator);
        let is_convolved = self.subgraph.operator(self.position[1] + 1).is_ok_and(|next| {
            matches!(next.code, OpCode::Builtin(Builtin::CONV_2D | Builtin::DEPTHWISE_CONV_2D))
                && next.input(0) == Some(index)
        });
        if !is_convolved || self.graph.tensors.readers[(self.base + index) as usize] != 1 {
            return Ok(false);
        }
        let (Some((input, _)), tensor) = (self.spatial_padding(&pad)?, self.subgraph.tensor(index)?) else {
            return Ok(false);
        };
        let output = Value { quantization: tensor.quantization, ..input };
        if tensor.element != input.element
            || input.optional_affine().is_err()
            || input.optional_affine() != output.optional_affine()
        {
            return Ok(false);
        }
        self.kernel = "fused";
        self.output_without_bytes(0, Home::PADDED, 0).and(Ok(true))
    }

    /// A convolution's input 0. If a PAD has left its work to it, that is the PAD's input, with the margins.
    pub(crate) fn input_before_padding(&mut self) -> Result<(Value<'a>, Margins)> {
        if self.graph.settings.fuses()
            && self.slot(self.input_index(0)?).home == Home::PADDED
            && let Some((input, margins)) = self.spatial_padding(&self.subgraph.operator(self.position[1] - 1)?)?
        {
            self.graph.tensors.keep_until((self.base + input.tensor) as usize, self.graph.moment);
            return Ok((input, margins));
        }
        Ok((self.input(0)?, Margins::default()))
    }

    /// Has `input` computed straight into output 0, from its byte `start` on, if that can be, and says whether it is.
    pub(crate) fn place_within_output(&mut self, input: &Value, start: u32) -> Result<bool> {
        if !self.may_fuse() {
            return Ok(false);
        }
        let (whole, is_inferring) = ((self.base + self.output_index(0)?) as usize, self.is_inferring());
        let tensors = &mut *self.graph.tensors;
        let owner = tensors.owner((self.base + input.tensor) as usize);
        let (part, is_local) = (
            &mut tensors.slots[owner],
            (0..self.subgraph.tensor_count() as usize).contains(&owner.wrapping_sub(self.base as usize)),
        );
        if is_inferring && is_local && (part.home, part.detail) == (Home::ACTIVATION, NOT_EARLY) {
            let first = part.first;
            (part.home, part.offset, part.detail) = (Home::PART, whole as u32, start);
            // A whole never becomes a part in turn, so that finding a tensor's bytes takes one step.
            (tensors.slots[whole].first, tensors.slots[whole].detail) = (tensors.slots[whole].first.min(first), 0);
        }
        let part = &tensors.slots[owner];
        Ok((part.home, part.offset, part.detail) == (Home::PART, whole as u32, start))
    }
}
