use crate::flatbuffer::{Table, Tables};
use crate::options::Options;
use crate::{Error, Model, OpCode, Span, Tensor, Vector};

/// How much of a name counts as one item. Many operators share one name, and a tensor can be several outputs.
pub(crate) const BYTES_PER_ITEM: usize = 16;

/// Takes `items` from `budget`, which starts at the file's length: tables can be shared, so a small file could otherwise
/// describe billions of them.
pub(crate) fn spend(budget: &mut usize, items: usize) -> Result<(), Error> {
    *budget = budget.checked_sub(items).ok_or(Error::Malformed("it lists more items than it has bytes"))?;
    Ok(())
}

/// Tensors, and the operators between them in running order.
#[derive(Clone, Copy, Debug)]
pub struct Subgraph<'a> {
    model: Model<'a>,
    tensors: Tables<'a>,
    operators: Tables<'a>,
    /// The indices of the tensors that the caller fills.
    pub inputs: Vector<'a, u32>,
    /// The indices of the tensors that the caller reads.
    pub outputs: Vector<'a, u32>,
}

impl<'a> Subgraph<'a> {
    pub(crate) fn read(model: Model<'a>, table: Table<'a>) -> Result<Self, Error> {
        let (tensors, operators) = (table.tables(0)?, table.tables(3)?);
        Ok(Self { model, tensors, operators, inputs: table.vector(1)?, outputs: table.vector(2)? })
    }

    /// The number of tensors.
    pub fn tensor_count(&self) -> u32 {
        self.tensors.len()
    }

    /// The tensor at `index`.
    pub fn tensor(&self, index: u32) -> Result<Tensor<'a>, Error> {
        Tensor::read(&self.model, self.tensors.get(index, "tensor")?)
    }

    /// The number of operators.
    pub fn operator_count(&self) -> u32 {
        self.operators.len()
    }

    /// The operator at `index`.
    pub fn operator(&self, index: u32) -> Result<Operator<'a>, Error> {
        let table = self.operators.get(index, "operator")?;
        Ok(Operator {
            code: self.model.code(table.scalar(0, 0)?)?,
            inputs: table.vector(1)?,
            outputs: table.vector(2)?,
            intermediates: table.vector(8)?,
            custom_options: Span::inside_or_outside(self.model.bytes(), &table, 5, 9)?,
            table,
            options_tag: table.scalar(3, 0)?,
            options: table.table(4)?.unwrap_or_default(),
        })
    }

    /// Visits everything once, within `budget`.
    pub(crate) fn check(&self, budget: &mut usize) -> Result<(), Error> {
        let mut spend = |items| spend(budget, items);
        let check_index = |index: i32| match u32::try_from(index) {
            Ok(index) if index < self.tensor_count() => Ok(()),
            _ => Err(Error::Index { what: "tensor", index: index.into(), count: self.tensor_count() }),
        };
        spend(1)?;
        for index in self.inputs.iter().chain(self.outputs.iter()) {
            check_index(index as i32)?;
            // Callers keep a copy of each name and shape.
            let tensor = self.tensor(index)?;
            spend(1 + tensor.shape.len() + tensor.name().len() / BYTES_PER_ITEM)?;
        }
        for index in 0..self.tensor_count() {
            spend(1 + self.tensor(index)?.shape.len())?;
        }
        for index in 0..self.operator_count() {
            let operator = self.operator(index)?;
            if let OpCode::Custom(name) = operator.code {
                spend(name.len() / BYTES_PER_ITEM)?;
            }
            spend(1 + operator.inputs.len() + operator.outputs.len() + operator.intermediates.len())?;
            operator.inputs.iter().filter(|&index| index != -1).try_for_each(check_index)?;
            operator
                .outputs
                .iter()
                .chain(operator.intermediates.iter())
                .try_for_each(|index| check_index(index as i32))?;
        }
        Ok(())
    }
}

/// One node of a subgraph.
#[derive(Clone, Copy, Debug)]
pub struct Operator<'a> {
    /// What it computes.
    pub code: OpCode<'a>,
    /// Tensor indices; -1 stands for an optional input that is absent.
    pub inputs: Vector<'a, i32>,
    /// Tensor indices.
    pub outputs: Vector<'a, u32>,
    /// Tensors that only carry the quantization of inner values.
    pub intermediates: Vector<'a, u32>,
    /// A custom operator's own settings.
    pub custom_options: Span<'a>,
    table: Table<'a>,
    options_tag: u8,
    options: Table<'a>,
}

impl<'a> Operator<'a> {
    /// The tensor index of input `position`, unless that input is absent.
    pub fn input(&self, position: usize) -> Option<u32> {
        self.inputs.get(position).and_then(|index| index.try_into().ok())
    }

    /// The operator's options, or their defaults if the file gives none of that kind.
    pub fn options<O: Options<'a>>(&self) -> Result<O, Error> {
        let (tag, options) = match O::IS_IN_SECOND_UNION {
            false => (self.options_tag, self.options),
            true => (self.table.scalar(11, 0)?, self.table.table(12)?.unwrap_or_default()),
        };
        O::read(crate::options::Fields(if tag == O::TAG { options } else { Table::default() }))
    }
}
