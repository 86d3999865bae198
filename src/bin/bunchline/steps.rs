//! `feed --steps`: a column's steps, written as in Python.

use bunchline::{Col, Crop, Flip, Place, ResizedCrop};
use serde_json::Value;

use crate::calls::{Call, Parsed, split};

const FORM: &str = "give a column and its steps, as in 'images=random_crop(32, pad=4).random_flip()'";
const NAMES: &str = "random_crop, center_crop, random_resized_crop, random_flip, cutout, permute, channels_first, \
                     channels_last, view, normalize_total, log1p, select, clip, splice, one_hot, normalize, cast and \
                     slices such as [1:]";

/// A column's name, and steps that are known to be well formed.
#[derive(Clone)]
pub struct Steps {
    pub name: String,
    pub each: Vec<Step>,
}

#[derive(Clone)]
pub enum Step {
    Slice(i64, i64),
    Call(Call),
}

impl Steps {
    pub fn parse(text: &str) -> Parsed<Self> {
        let (name, steps) = text.split_once('=').filter(|(_, steps)| !steps.trim().is_empty()).ok_or(FORM)?;
        let each = split(steps, '.').map(between_dots).collect::<Parsed<Vec<_>>>()?.concat();
        Ok(Self { name: name.into(), each })
    }
}

/// A call, slices, or a call and then slices.
fn between_dots(mut text: &str) -> Parsed<Vec<Step>> {
    let mut steps = Vec::new();
    while let Some((before, bounds)) = text.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        steps.push(slice(bounds).ok_or_else(|| format!("[{bounds}] is no slice such as [1:] or [:-1], with no step"))?);
        text = before.trim_end();
    }
    if !text.is_empty() {
        let call = Call::parse(text)?;
        drop(apply(call.clone(), "".into())?);
        steps.push(Step::Call(call));
    }
    steps.reverse();
    Ok(steps)
}

fn slice(bounds: &str) -> Option<Step> {
    let bound = |text: &str, default| if text.trim().is_empty() { Some(default) } else { text.trim().parse().ok() };
    let (start, end) = bounds.split_once(':')?;
    Some(Step::Slice(bound(start, 0)?, bound(end, i64::MAX)?))
}

impl Step {
    pub fn is_slice(&self) -> bool {
        matches!(self, Self::Slice(..))
    }

    pub fn add_to(&self, column: Col) -> Col {
        match self {
            Self::Slice(start, end) => column.slice(*start..*end),
            Self::Call(call) => apply(call.clone(), column).expect("parsing has tried it"),
        }
    }
}

fn apply(mut call: Call, column: Col) -> Parsed<Col> {
    let column = match call.name.clone().as_str() {
        "random_crop" => {
            let crop = Crop::to(call.sides("size", None)?).pad(call.sides("pad", Some(0))?);
            let crop = if call.chooses("mode", "constant", "reflect")? { crop.reflect() } else { crop };
            column.random_crop(crop.fill(call.optional("fill")?.unwrap_or(0.0)))
        }
        "center_crop" => column.center_crop(call.sides("size", None)?),
        "random_resized_crop" => {
            let crop = ResizedCrop::to(call.sides("size", None)?);
            let crop = call.optional("scale")?.map_or(crop, |(least, most)| crop.scale(least, most));
            let crop = call.optional("ratio")?.map_or(crop, |(least, most)| crop.ratio(least, most));
            column.random_resized_crop(if call.chooses("filter", "bilinear", "nearest")? {
                crop.nearest()
            } else {
                crop
            })
        }
        "random_flip" => {
            let chance = call.optional("p")?.unwrap_or(0.5);
            let flip = if call.optional("vertical")? == Some(true) { Flip::vertical() } else { Flip::horizontal() };
            let flip = if call.optional("alternate")? == Some(true) { flip.alternate() } else { flip };
            column.random_flip(flip.chance(chance))
        }
        "cutout" => column.cutout(call.sides("size", None)?),
        "permute" => column.permute(call.list("axes")?),
        "channels_first" => column.channels_first(),
        "channels_last" => column.channels_last(),
        "view" => column.view(call.required("view")?),
        "normalize_total" => column.normalize_total(call.required("target_sum")?),
        "log1p" => column.log1p(),
        "select" => {
            let place = |value: Value| match value {
                Value::String(name) => Ok(Place::Name(name)),
                other => other.as_i64().map(Place::Number).ok_or(format!("select takes numbers or names, not {other}")),
            };
            column.select(call.list("places")?.into_iter().map(place).collect::<Parsed<Vec<_>>>()?)
        }
        "clip" => {
            column.clip(call.optional("min")?.unwrap_or(-f32::INFINITY), call.optional("max")?.unwrap_or(f32::INFINITY))
        }
        "splice" => {
            let (before, after) = (call.required("before")?, call.required("after")?);
            column.splice(before, after, call.optional::<String>("groups")?.as_deref())
        }
        "one_hot" => column.one_hot(call.required("classes")?),
        "normalize" => column.normalize(call.values("mean")?, call.values("std")?),
        "cast" => column.cast(call.required::<String>("dtype")?.parse().map_err(|error| format!("{error}"))?),
        "pad" | "multi_hot" | "mask" | "lengths" | "lm_labels" => {
            return Err(format!("{} is no part of --steps; see --pad and --multi-hot", call.name));
        }
        other => return Err(format!("there is no step {other:?}; the steps are {NAMES}")),
    };
    call.finish().map(|()| column)
}
