//! The JSON schema of `covrel.toml`. Most of it comes from the doc comments of the tables' types.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use crate::model::operation::Type;

/// The distributions that a number can have.
pub const OF_NUMBERS: [&str; 10] = [
    "uniform",
    "normal",
    "log-normal",
    "exponential",
    "gamma",
    "weibull",
    "beta",
    "triangular",
    "poisson",
    "binomial",
];

/// The schema, in draft 7 of JSON Schema, which editors' TOML plugins know best.
pub fn schema() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let settings = settings.with_transform(RecursiveTransform(without_null));
    settings.into_generator().into_root_schema_for::<super::File>()
}

/// TOML has no null: an optional key is left out.
fn without_null(schema: &mut Schema) {
    if let Some(types) = schema.get_mut("type").and_then(Value::as_array_mut) {
        types.retain(|ty| ty != "null");
    }
    if schema.get("default") == Some(&Value::Null) {
        schema.remove("default");
    }
}

pub fn usage(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": ["number", "string"], "minimum": 0, "pattern": "%\\s*$" })
}

/// An operation's input. Its keys depend on each other, so they are read one by one, with no type.
pub struct Input;

impl JsonSchema for Input {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Input".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let bound = || json!(["number", "string", "boolean"]);
        let parameters = [
            ("mean", "Of `normal` and `poisson`."),
            ("std_dev", "Of `normal`."),
            ("mu", "Of `log-normal`: the mean of the logarithm."),
            ("sigma", "Of `log-normal`: the standard deviation of the logarithm."),
            ("rate", "Of `exponential`."),
            ("shape", "Of `gamma` and `weibull`."),
            ("scale", "Of `gamma` and `weibull`."),
            ("alpha", "Of `beta`."),
            ("beta", "Of `beta`."),
            ("mode", "Of `triangular`, between `min` and `max`."),
            ("trials", "Of `binomial`."),
            ("p", "Of `binomial`."),
        ];
        let others = [
            ("min", bound(), "The least value that can occur."),
            ("max", bound(), "The greatest value that can occur."),
            (
                "min_len",
                json!("integer"),
                "The fewest bytes in a `str` or `bytes`, or items in a `list`.",
            ),
            (
                "max_len",
                json!("integer"),
                "The most bytes in a `str` or `bytes`, or items in a `list`.",
            ),
            ("alphabet", json!("string"), "The characters that can occur."),
            ("pattern", json!("string"), "A regular expression that the whole text matches."),
            (
                "corpus",
                json!("string"),
                "A folder, or a file of lines, with texts that have occurred.",
            ),
            ("fields", json!(["object", "array"]), "The input for each field of a struct."),
            ("variants", json!("object"), "The fields of each variant of an enum."),
            ("item", json!(["object", "string"]), "The input that a `list` or an `option` holds."),
            ("values", json!("array"), "The values that can occur, in place of bounds."),
            ("weights", json!("array"), "How often each of `values` occurs."),
            ("value", json!("string"), "A Rust expression over other inputs, in place of bounds."),
        ];
        let parameters = parameters.map(|(key, about)| (key, json!("number"), about));
        let keys = others.into_iter().chain(parameters);
        let mut keys: Map<_, _> = keys
            .map(|(key, ty, about)| (key.to_owned(), json!({ "type": ty, "description": about })))
            .collect();
        let distributions = [&OF_NUMBERS[..], &["weighted"]].concat();
        let names = [&Type::ALL.map(Type::name)[..], &["list", "option"]].concat();
        let path = json!({ "type": "string", "pattern": "::" });
        keys.insert("type".to_owned(), json!({ "anyOf": [{ "enum": names }, path] }));
        keys.insert("distribution".to_owned(), json!({ "enum": distributions }));
        json_schema!({
            "type": "object", "properties": keys, "required": ["type"], "additionalProperties": false,
        })
    }
}
