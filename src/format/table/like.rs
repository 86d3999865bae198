//! The columns that data is to have, because a training set has them.

use std::collections::BTreeMap;

use crate::view::Form;

#[derive(Debug)]
pub(crate) struct Like {
    /// The training set's columns.
    pub forms: Vec<Form>,
    /// What each column that they are made from is turned into, by its name in the files.
    pub sources: BTreeMap<String, Form>,
}

impl Like {
    pub fn new(forms: Vec<Form>) -> Self {
        let mut sources = BTreeMap::new();
        for stack in &forms {
            for member in &stack.recipe.members {
                // A fraction does no harm in `features`, though the training set had only integers there.
                let is_plain = member.classes.is_none() && member.unit.is_none();
                let dtype = if is_plain && !sources.contains_key(member.source()) { stack.dtype } else { member.dtype };
                sources.insert(member.source().to_owned(), Form { dtype, ..member.clone() });
            }
        }
        let single = forms.iter().filter(|form| form.recipe.members.is_empty());
        sources.extend(single.map(|form| (form.source().to_owned(), form.clone())));
        Self { forms, sources }
    }

    /// Whether a table's column of this name may be needed.
    pub(super) fn needs(&self, name: &str) -> bool {
        // A lone column without a header is "0" until it is named after its file.
        self.sources.contains_key(name) || (name == "0" && !self.sources.contains_key("1"))
    }

    /// All that a conversion takes from it. The classes themselves are applied later.
    pub(super) fn affecting_conversion(&self) -> String {
        let each = self
            .sources
            .iter()
            .map(|(name, it)| (name, it.dtype, it.ragged, it.classes.is_some(), it.unit, it.recipe.fill));
        format!("{:?}", Vec::from_iter(each))
    }
}
