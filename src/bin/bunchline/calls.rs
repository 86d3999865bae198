//! A method's call as Python writes it, and its arguments.

use bunchline::Values;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub type Parsed<T> = Result<T, String>;

#[derive(Clone)]
pub struct Call {
    pub name: String,
    /// Those that have not been taken yet, each with its keyword if it has one.
    arguments: Vec<(Option<String>, Value)>,
}

/// Cuts `text` at each `mark` that is outside all brackets and quotes.
pub fn split(text: &str, mark: char) -> impl Iterator<Item = &str> {
    let (mut depth, mut quote) = (0, None);
    let is_cut = move |letter| {
        if quote.is_some() || matches!(letter, '"' | '\'') {
            quote = quote.map_or(Some(letter), |quote| (quote != letter).then_some(quote));
            return false;
        }
        depth += i32::from(matches!(letter, '(' | '[')) - i32::from(matches!(letter, ')' | ']'));
        letter == mark && depth == 0
    };
    text.split(is_cut).map(str::trim).filter(|part| !part.is_empty())
}

/// A number, a truth value, a list of those in either kind of brackets, or else a word.
fn value(text: &str) -> Value {
    if let Some(list) = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])) {
        return split(list, ',').map(value).collect();
    }
    let word = text.trim_matches(['"', '\'']).to_lowercase();
    let number = word.parse::<i64>().map(Value::from).or_else(|_| word.parse::<f64>().map(Value::from));
    number.or_else(|_| word.parse::<bool>().map(Value::from)).unwrap_or(if word == "none" {
        Value::Null
    } else {
        word.into()
    })
}

/// For calls that take names: a whole number, a list in either kind of brackets, `None`, or else a name just as it is
/// written.
fn place(text: &str) -> Value {
    if let Some(list) = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])) {
        return split(list, ',').map(place).collect();
    }
    if text == "None" {
        return Value::Null;
    }
    let name = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    text.parse::<i64>().map_or_else(|_| name.unwrap_or(text).into(), Value::from)
}

impl Call {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (name, rest) = text.split_once('(').unwrap_or((text, ")"));
        let value = if matches!(name.trim(), "select" | "splice") { place } else { value };
        let is_keyword = |(keyword, _): &(&str, &str)| !keyword.contains(['"', '\'', '(', '[']);
        let argument = |text: &str| match text.split_once('=').filter(is_keyword) {
            Some((keyword, text)) => (Some(keyword.trim().into()), value(text.trim())),
            None => (None, value(text)),
        };
        let listed = rest.strip_suffix(')').ok_or_else(|| format!("{text:?} does not end in a closing bracket"))?;
        let arguments = split(listed, ',').map(argument).collect();
        Ok(Self { name: name.trim().into(), arguments })
    }

    /// The argument with this keyword, or else the next one that has none.
    pub fn optional<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<Option<T>> {
        let find = |keyword| self.arguments.iter().position(|(given, _)| given.as_deref() == keyword);
        let Some(at) = find(Some(keyword)).or_else(|| find(None)) else { return Ok(None) };
        serde_json::from_value(self.arguments.remove(at).1)
            .map_err(|error| format!("{keyword} of {}: {error}", self.name))
    }

    pub fn required<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<T> {
        self.optional(keyword)?.ok_or_else(|| format!("{} needs its {keyword}", self.name))
    }

    /// One number or a list of them.
    fn numbers<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<Option<Vec<T>>> {
        let list = self.optional(keyword)?.map(|it: Value| if it.is_array() { it } else { vec![it].into() });
        list.map(serde_json::from_value).transpose().map_err(|error| format!("{keyword} of {}: {error}", self.name))
    }

    pub fn sides(&mut self, keyword: &str, default: Option<usize>) -> Parsed<[usize; 2]> {
        match (self.numbers(keyword)?.as_deref(), default) {
            (Some(&[side]), _) | (None, Some(side)) => Ok([side; 2]),
            (Some(&[height, width]), _) => Ok([height, width]),
            _ => Err(format!("{} needs its {keyword} as a number or (height, width)", self.name)),
        }
    }

    /// Whether a word is `other` and not `usual`.
    pub fn chooses(&mut self, keyword: &str, usual: &str, other: &str) -> Parsed<bool> {
        match self.optional::<String>(keyword)? {
            Some(word) if word != usual && word != other => {
                Err(format!("{keyword} is {usual} or {other}, not {word:?}"))
            }
            word => Ok(word.is_some_and(|word| word == other)),
        }
    }

    /// Numbers in one list, or one after another.
    pub fn list<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<Vec<T>> {
        let mut all = Vec::new();
        while let Some(more) = self.numbers(keyword)? {
            all.extend(more);
        }
        Ok(all)
    }

    /// Nested lists are an array with more axes.
    pub fn values(&mut self, keyword: &str) -> Parsed<Values> {
        let (mut level, mut shape) = (vec![self.required::<Value>(keyword)?], Vec::new());
        while let Some(Value::Array(first)) = level.first() {
            let length = first.len();
            let lists = level.iter().map(|it| it.as_array().filter(|it| it.len() == length).cloned());
            level =
                lists.collect::<Option<Vec<_>>>().ok_or(format!("the lists of {keyword} differ in length"))?.concat();
            shape.push(length);
        }
        let values: Vec<f32> = serde_json::from_value(level.into()).map_err(|error| format!("{keyword}: {error}"))?;
        Ok(Values::shaped(values, &shape))
    }

    /// Fails if an argument has not been taken.
    pub fn finish(self) -> Parsed<()> {
        match self.arguments.first() {
            Some((Some(keyword), _)) => Err(format!("{} takes no {keyword:?}, or takes it once", self.name)),
            Some((None, extra)) => Err(format!("{} has the argument {extra} too many", self.name)),
            None => Ok(()),
        }
    }
}
