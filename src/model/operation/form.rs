//! Structs, enums, lists and sequences of calls. Each is Rust code round plain inputs, so all that
//! draws, solves and shrinks needs to know only those.

use std::fmt::{self, Display};
use std::ops::Range;

use super::{Expression, Operation, Value};

/// An input that is put together from parts.
#[derive(Clone, Debug)]
pub struct Composite {
    pub name: String,
    pub span: Range<usize>,
    /// Its type, as Rust spells it.
    pub ty: String,
    pub form: Form,
}

/// A template for Rust code. Each number in it is a position among the operation's inputs.
#[derive(Clone, Debug)]
pub enum Form {
    /// The value of a plain input.
    Part(usize),
    /// Code that we have made.
    Fixed(String),
    /// Code that the user has written.
    Written(Expression),
    Joined(Vec<Form>),
    /// The option whose position `selector` holds.
    Choice {
        selector: usize,
        options: Vec<Form>,
    },
    /// A vector of as many of the items as `len` holds.
    List {
        len: usize,
        items: Vec<Form>,
    },
    /// What the `arbitrary` crate makes of some bytes.
    Arbitrary {
        bytes: usize,
        ty: String,
    },
}

impl Form {
    fn children(&self) -> &[Self] {
        match self {
            Self::Joined(children) | Self::Choice { options: children, .. } => children,
            Self::List { items, .. } => items,
            _ => &[],
        }
    }

    /// The position of the input that chooses among its children.
    pub fn choice(&self) -> Option<usize> {
        match *self {
            Self::Choice { selector: input, .. } | Self::List { len: input, .. } => Some(input),
            _ => None,
        }
    }

    /// The positions of the plain inputs in it.
    pub fn parts(&self) -> Vec<usize> {
        match self {
            Self::Part(input) => vec![*input],
            _ => self.children().iter().flat_map(Self::parts).collect(),
        }
    }

    /// The code for one value of each input.
    fn written(&self, values: &[Value]) -> String {
        let number = |input: usize| values[input].number().unwrap_or(0) as usize;
        let each =
            |forms: &[Self]| forms.iter().map(|form| form.written(values)).collect::<Vec<_>>();
        match self {
            Self::Part(input) => values[*input].to_string(),
            Self::Fixed(text) => text.clone(),
            // A comment would swallow whatever follows on its line.
            Self::Written(Expression { text, .. }) if text.contains("//") => format!("{text}\n"),
            Self::Written(Expression { text, .. }) => text.trim().trim_end_matches(';').to_owned(),
            Self::Joined(forms) => each(forms).concat(),
            Self::Choice { selector, options } => {
                options.get(number(*selector)).map(|form| form.written(values)).unwrap_or_default()
            }
            Self::List { len, items } => {
                format!("vec![{}]", each(&items[..number(*len).min(items.len())]).join(", "))
            }
            Self::Arbitrary { bytes, ty } => {
                let bytes = values[*bytes].text().unwrap_or_default().escape_ascii();
                Self::arbitrary(ty, &format!("b\"{bytes}\"")) + ".unwrap()"
            }
        }
    }

    /// Code that gives a `Result` of `ty` for a slice, as a cargo-fuzz target gets its value.
    pub fn arbitrary(ty: &str, slice: &str) -> String {
        format!(
            "<{ty} as arbitrary::Arbitrary>::arbitrary_take_rest(arbitrary::Unstructured::new({slice}))"
        )
    }
}

/// A variable that expressions can use, with its value.
pub struct Argument<'a> {
    pub name: &'a str,
    pub ty: &'a str,
    /// `None` for a composite.
    pub value: Option<&'a Value>,
    /// A Rust expression.
    pub code: String,
}

/// The statement that declares it.
impl Display for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "let {}: {} = {};", self.name, self.ty, self.code)
    }
}

impl Operation {
    /// Every form, however deep.
    pub fn forms(&self) -> Vec<&Form> {
        let outermost = self.composites.iter().map(|composite| &composite.form).chain(&self.steps);
        let mut forms: Vec<_> = outermost.collect();
        let mut done = 0;
        while let Some(&form) = forms.get(done) {
            forms.extend(form.children());
            done += 1;
        }
        forms
    }

    /// The positions of the inputs that choose a variant or a step, or give a list its length.
    pub fn choices(&self) -> Vec<usize> {
        self.forms().into_iter().filter_map(Form::choice).collect()
    }

    /// The variables that expressions can use. `values` are those of the inputs, of which the
    /// derived ones may be missing.
    pub fn arguments<'a>(&'a self, values: &'a [Value]) -> Vec<Argument<'a>> {
        let whole = self.inputs.iter().zip(values).filter(|(input, _)| !input.is_part);
        let whole = whole.map(|(input, value)| Argument {
            name: &input.name,
            ty: input.ty.rust(),
            value: Some(value),
            code: value.to_string(),
        });
        let built = self.composites.iter().map(|Composite { name, ty, form, .. }| Argument {
            name,
            ty,
            value: None,
            code: form.written(values),
        });
        whole.chain(built).collect()
    }

    /// The statement of each step that these values take.
    pub fn steps_taken(&self, values: &[Value]) -> Vec<String> {
        let steps = self.steps.iter().map(|step| step.written(values));
        steps.filter(|step| !step.is_empty()).collect()
    }
}
