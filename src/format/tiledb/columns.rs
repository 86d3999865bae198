//! The columns that an array's attributes make.

use std::sync::Arc;

use super::array::Folder;
use super::fragment::Unreadable;
use super::matrix::Matrix;
use super::schema::{Attribute, Region};
use super::{dense, frame, sparse};
use crate::error::{FormatKind, Result};
use crate::format::members::Members;
use crate::format::{Array, OpenOptions};

impl Folder {
    /// A column over `region` for each attribute that is `wanted` and can be one.
    pub fn columns(
        &self,
        region: &Region,
        options: &OpenOptions,
        wanted: impl Fn(&Attribute) -> bool,
    ) -> Result<Vec<Array>> {
        let matrix = self.schema.sparse.then(|| Matrix::open(self, region).map(Arc::new)).transpose()?;
        let attributes = &self.schema.attributes;
        let mut members = Members::new(self.folder.path(), options, attributes.iter().map(|it| it.name.as_str()));
        for attribute in attributes {
            if !members.wants(&attribute.name) || !wanted(attribute) {
                continue;
            }
            let column = match &matrix {
                Some(matrix) if self.is_frame() => frame::column(self, matrix, attribute, options),
                _ if attribute.nullable && attribute.dtype().is_ok() => Err(Unreadable::Attribute(
                    FormatKind::Unsupported.because("it is a nullable attribute; write it without nulls"),
                )),
                Some(matrix) => sparse::column(self, matrix, attribute, region),
                None => dense::column(self, attribute, region),
            };
            match column {
                Ok(column) => members.push(column),
                Err(Unreadable::Attribute(reason)) => members.leave_out(&attribute.name, &reason.text),
                Err(Unreadable::Array(error)) => return Err(error),
            }
        }
        members.finish()
    }
}
