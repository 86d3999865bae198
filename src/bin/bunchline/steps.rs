//! `feed --steps`: a column's steps, written as in Python.

use bunchline::{Col, Crop, Flip, Place, ResizedCrop, Values};
use serde::de::DeserializeOwned;
use serde_json::Value;

type Parsed<T> = Result<T, String>;

const FORM: &str = "give a column and its steps, as in 'images=random_crop(32, pad=4).random_flip()'";
const NAMES: &str = "random_crop, center_crop, random_resized_crop, random_flip, cutout, permute, channels_first, \
                     channels_last, view, normalize_total, log1p, select, clip, normalize and cast";

/// A column's name, and calls that are known to be well formed.
#[derive(Clone)]
pub struct Steps {
    pub name: String,
    calls: Vec<Call>,
}

#[derive(Clone)]
struct Call {
    name: String,
    /// Those that have not been taken yet, each with its keyword if it has one.
    arguments: Vec<(Option<String>, Value)>,
}

/// Cuts `text` at each `mark` that is outside all brackets and quotes.
fn split(text: &str, mark: char) -> impl Iterator<Item = &str> {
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

/// For `select`: a whole number, a list in either kind of brackets, or else a name just as it is written.
fn place(text: &str) -> Value {
    if let Some(list) = text.strip_prefix(['(', '[']).and_then(|rest| rest.strip_suffix([')', ']'])) {
        return split(list, ',').map(place).collect();
    }
    let name = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    text.parse::<i64>().map_or_else(|_| name.unwrap_or(text).into(), Value::from)
}

impl Call {
    fn parse(text: &str) -> Parsed<Self> {
        let (name, rest) = text.split_once('(').unwrap_or((text, ")"));
        let value = if name.trim() == "select" { place } else { value };
        let is_keyword = |(keyword, _): &(&str, &str)| !keyword.contains(['"', '\'', '(', '[']);
        let argument = |text: &str| match text.split_once('=').filter(is_keyword) {
            Some((keyword, text)) => (Some(keyword.trim().into()), value(text.trim())),
            None => (None, value(text)),
        };
        let arguments = split(rest.strip_suffix(')').ok_or(FORM)?, ',').map(argument).collect();
        Ok(Self { name: name.trim().into(), arguments })
    }

    /// The argument with this keyword, or else the next one that has none.
    fn optional<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<Option<T>> {
        let find = |keyword| self.arguments.iter().position(|(given, _)| given.as_deref() == keyword);
        let Some(at) = find(Some(keyword)).or_else(|| find(None)) else { return Ok(None) };
        serde_json::from_value(self.arguments.remove(at).1)
            .map_err(|error| format!("{keyword} of {}: {error}", self.name))
    }

    fn required<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<T> {
        self.optional(keyword)?.ok_or_else(|| format!("{} needs its {keyword}", self.name))
    }

    /// One number or a list of them.
    fn numbers<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<Option<Vec<T>>> {
        let list = self.optional(keyword)?.map(|it: Value| if it.is_array() { it } else { vec![it].into() });
        list.map(serde_json::from_value).transpose().map_err(|error| format!("{keyword} of {}: {error}", self.name))
    }

    fn sides(&mut self, keyword: &str, default: Option<usize>) -> Parsed<[usize; 2]> {
        match (self.numbers(keyword)?.as_deref(), default) {
            (Some(&[side]), _) | (None, Some(side)) => Ok([side; 2]),
            (Some(&[height, width]), _) => Ok([height, width]),
            _ => Err(format!("{} needs its {keyword} as a number or (height, width)", self.name)),
        }
    }

    /// Whether a word is `other` and not `usual`.
    fn chooses(&mut self, keyword: &str, usual: &str, other: &str) -> Parsed<bool> {
        match self.optional::<String>(keyword)? {
            Some(word) if word != usual && word != other => {
                Err(format!("{keyword} is {usual} or {other}, not {word:?}"))
            }
            word => Ok(word.is_some_and(|word| word == other)),
        }
    }

    /// Numbers in one list, or one after another.
    fn list<T: DeserializeOwned>(&mut self, keyword: &str) -> Parsed<Vec<T>> {
        let mut all = Vec::new();
        while let Some(more) = self.numbers(keyword)? {
            all.extend(more);
        }
        Ok(all)
    }

    /// Nested lists are an array with more axes.
    fn values(&mut self, keyword: &str) -> Parsed<Values> {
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

    fn add_to(mut self, column: Col) -> Parsed<Col> {
        let column = match self.name.clone().as_str() {
            "random_crop" => {
                let crop = Crop::to(self.sides("size", None)?).pad(self.sides("pad", Some(0))?);
                let crop = if self.chooses("mode", "constant", "reflect")? { crop.reflect() } else { crop };
                column.random_crop(crop.fill(self.optional("fill")?.unwrap_or(0.0)))
            }
            "center_crop" => column.center_crop(self.sides("size", None)?),
            "random_resized_crop" => {
                let crop = ResizedCrop::to(self.sides("size", None)?);
                let crop = self.optional("scale")?.map_or(crop, |(least, most)| crop.scale(least, most));
                let crop = self.optional("ratio")?.map_or(crop, |(least, most)| crop.ratio(least, most));
                column.random_resized_crop(if self.chooses("filter", "bilinear", "nearest")? {
                    crop.nearest()
                } else {
                    crop
                })
            }
            "random_flip" => {
                let chance = self.optional("p")?.unwrap_or(0.5);
                let flip = if self.optional("vertical")? == Some(true) { Flip::vertical() } else { Flip::horizontal() };
                let flip = if self.optional("alternate")? == Some(true) { flip.alternating() } else { flip };
                column.random_flip(flip.chance(chance))
            }
            "cutout" => column.cutout(self.sides("size", None)?),
            "permute" => column.permute(self.list("axes")?),
            "channels_first" => column.channels_first(),
            "channels_last" => column.channels_last(),
            "view" => column.view(self.required("view")?),
            "normalize_total" => column.normalize_total(self.required("target_sum")?),
            "log1p" => column.log1p(),
            "select" => {
                let place = |value: Value| match value {
                    Value::String(name) => Ok(Place::Name(name)),
                    other => {
                        other.as_i64().map(Place::Number).ok_or(format!("select takes numbers or names, not {other}"))
                    }
                };
                column.select(self.list("places")?.into_iter().map(place).collect::<Parsed<Vec<_>>>()?)
            }
            "clip" => column
                .clip(self.optional("min")?.unwrap_or(-f32::INFINITY), self.optional("max")?.unwrap_or(f32::INFINITY)),
            "normalize" => column.normalize(self.values("mean")?, self.values("std")?),
            "cast" => column.cast(self.required::<String>("dtype")?.parse().map_err(|error| format!("{error}"))?),
            other => return Err(format!("there is no step {other:?}; the steps are {NAMES}")),
        };
        match self.arguments.first() {
            Some((Some(keyword), _)) => Err(format!("{} takes no {keyword:?}, or takes it once", self.name)),
            Some((None, extra)) => Err(format!("{} has the argument {extra} too many", self.name)),
            None => Ok(column),
        }
    }
}

impl Steps {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (name, calls) = text.split_once('=').filter(|(_, calls)| !calls.trim().is_empty()).ok_or(FORM)?;
        let calls: Vec<_> = split(calls, '.').map(Call::parse).collect::<Parsed<_>>()?;
        calls.iter().try_for_each(|call| call.clone().add_to(name.into()).map(drop))?;
        Ok(Self { name: name.into(), calls })
    }

    pub fn add_to(&self, column: Col) -> Col {
        self.calls.iter().fold(column, |column, call| call.clone().add_to(column).expect("parsing has tried it"))
    }
}
