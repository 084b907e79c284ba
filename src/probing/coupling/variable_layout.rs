//! The fields of a variable, from its type in the debug information.

use crate::probing::ir::{MetadataId, Module, Node};

/// Types of std that stand for their contents, which are then laid out at the wrapper's own start.
const WRAPPERS: [&str; 5] = ["Mutex<", "RwLock<", "RefCell<", "UnsafeCell<", "Cell<"];

/// A variable's name and its parts. A struct or a tuple has parts; an enum, an array or a type of
/// std is one.
#[derive(Clone, Default)]
pub struct VariableLayout {
    pub name: String,
    parts: Vec<Part>,
}

#[derive(Clone)]
struct Part {
    start: u32,
    end: u32,
    /// The way from the variable to the part, as in `.pump.rate`.
    path: String,
}

impl VariableLayout {
    pub fn new(module: &Module<'_>, name: String, ty: Option<MetadataId>) -> Self {
        let mut layout = Self { name, parts: Vec::new() };
        if let Some(ty) = ty {
            layout.add(module, module.node(ty), 0, String::new());
        }
        layout
    }

    fn add(&mut self, module: &Module<'_>, ty: Node<'_>, start: u32, path: String) {
        let members: Vec<_> = members(module, ty, "elements").collect();
        let is_struct = !members.is_empty()
            && members.iter().all(|member| member.field("tag") == Some("DW_TAG_member"));
        let name = ty.string("name").unwrap_or_default();
        let scopes = std::iter::successors(ty.link("scope"), |&id| module.node(id).link("scope"));
        let home = scopes.last().and_then(|id| module.node(id).string("name"));
        let is_std = matches!(home.as_deref(), Some("core" | "alloc" | "std"));
        let contents =
            self::members(module, ty, "templateParams").next().and_then(|first| first.link("type"));
        let is_wrapper = is_std && WRAPPERS.iter().any(|wrapper| name.starts_with(wrapper));
        let has_parts =
            is_struct && !is_std && !name.starts_with(['&', '*']) && !name.starts_with("alloc::");
        if is_wrapper && let Some(contents) = contents {
            self.add(module, module.node(contents), start, path);
        } else if has_parts {
            for member in members {
                let Some(inner) = member.link("baseType") else { continue };
                let field = member.string("name").unwrap_or_default();
                let path = format!("{path}.{}", field.strip_prefix("__").unwrap_or(&field));
                let offset = member.number("offset").unwrap_or(0) / 8;
                self.add(module, module.node(inner), start + offset, path);
            }
        } else if size(ty) > 0 {
            self.parts.push(Part { start, end: start + size(ty), path });
        }
    }

    /// Widens a range of bytes to whole parts, and names what it then holds.
    pub fn widen(&self, start: u32, end: u32) -> (u32, u32, String) {
        let touched: Vec<_> =
            self.parts.iter().filter(|part| part.start < end && start < part.end).collect();
        let fields = touched.first().map_or("", |part| &part.path).split('.').enumerate();
        let shared = fields.take_while(|&(depth, field)| {
            touched.iter().all(|part| part.path.split('.').nth(depth) == Some(field))
        });
        let path: Vec<_> = shared.map(|(_, field)| field).collect();
        (
            touched.iter().map(|part| part.start).fold(start, u32::min),
            touched.iter().map(|part| part.end).fold(end, u32::max),
            format!("{}{}", self.name, path.join(".")),
        )
    }
}

fn members<'t>(module: &Module<'t>, ty: Node<'t>, list: &str) -> impl Iterator<Item = Node<'t>> {
    ty.link(list)
        .into_iter()
        .flat_map(|list| module.node(list).elements())
        .map(|id| module.node(id))
}

/// The size of a type, in bytes.
pub fn size(ty: Node<'_>) -> u32 {
    ty.number("size").unwrap_or(0) / 8
}

/// What a thin pointer points to.
pub fn pointee(ty: Node<'_>) -> Option<MetadataId> {
    ty.link("baseType").filter(|_| ty.field("tag") == Some("DW_TAG_pointer_type"))
}
