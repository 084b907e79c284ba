//! The driver's cargo profile. It panics where one of the user's does, and is otherwise our own.

use std::collections::BTreeSet;

use toml::{Table, Value, toml};

use super::{Build, Checks, Flavour};

/// The keys that decide what panics.
const CHECKS: [&str; 2] = ["debug-assertions", "overflow-checks"];

/// The `[profile]` table. `user` is the root manifest, and `outside` are the linked packages that
/// are no members.
pub fn table(user: &Value, build: &Build, outside: &BTreeSet<&str>) -> Table {
    let mut profiles = Table::new();
    let mut packages = Table::new();
    let mut next = Some(build.checks.user_profile());
    while let Some(name) = next.filter(|name| !profiles.contains_key(*name)) {
        let written = user.get("profile").and_then(|profiles| profiles.get(name));
        let mut profile = checks(written);
        let parent = written.and_then(|profile| profile.get("inherits")?.as_str());
        if let Some(parent) = parent {
            profile.insert("inherits".to_owned(), parent.into());
        }
        profiles.insert(name.to_owned(), profile.into());
        let overrides = written.and_then(|profile| profile.get("package")?.as_table());
        for (package, keys) in overrides.into_iter().flatten() {
            fill(&mut packages, package, checks(Some(keys)));
        }
        next = parent.or(match name {
            "test" => Some("dev"),
            "bench" => Some("release"),
            _ => None,
        });
    }
    // To the driver the members are dependencies too, which the user's `*` does not mean.
    let for_all = checks(packages.remove("*").as_ref());
    for &name in outside.iter().filter(|name| !for_all.is_empty() && !name.starts_with("covrel-")) {
        let spec =
            packages.keys().find(|spec| spec.split(['@', ':']).next() == Some(name)).cloned();
        fill(&mut packages, spec.as_deref().unwrap_or(name), for_all.clone());
    }
    if build.checks == Checks::Release {
        let written = ["test", "dev"]
            .into_iter()
            .find_map(|name| user.get("profile")?.get(name)?.get("overflow-checks")?.as_bool());
        let is_checked = written.unwrap_or(true);
        fill(&mut packages, "covrel-domain", toml! { overflow-checks = is_checked });
    }
    profiles.insert(build.checks.driver_profile().to_owned(), for_driver(build, packages).into());
    profiles
}

/// The driver's profile. Under a name of our own, the user's `CARGO_PROFILE_DEV_*` cannot optimize
/// it.
fn for_driver(build: &Build, mut packages: Table) -> Table {
    let (level, lto) = match build.flavour {
        Flavour::Counters => (0, "fat"),
        Flavour::Trace => (0, "off"),
        Flavour::Edges => (2, "off"),
    };
    // Cargo's configuration may optimize dependencies.
    fill(&mut packages, "*", toml! { opt-level = level });
    if build.flavour == Flavour::Trace {
        fill(&mut packages, "covrel-runtime", toml! { opt-level = 2 });
    }
    let parent = build.checks.user_profile();
    toml! {
        inherits = parent
        opt-level = level
        lto = lto
        debug = 0
        codegen-units = 1
        incremental = false
        panic = "unwind"
        strip = false
        split-debuginfo = "off"
        package = packages
    }
}

fn checks(keys: Option<&Value>) -> Table {
    let set = |key: &str| Some((key.to_owned(), keys?.get(key)?.clone()));
    CHECKS.into_iter().filter_map(set).collect()
}

/// Sets those of `keys` that a package does not have yet.
fn fill(packages: &mut Table, package: &str, keys: Table) {
    for (key, value) in keys {
        if let Value::Table(overrides) = packages.entry(package).or_insert(Table::new().into()) {
            overrides.entry(key).or_insert(value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overrides_are_inherited_and_a_star_leaves_the_members_out() {
        let user = toml! {
            profile.dev.package."*" = { overflow-checks = false, opt-level = 3 }
            profile.dev.package.app = { overflow-checks = false, debug-assertions = false }
            profile.test.package.app.overflow-checks = true
            profile.test.package."b@1.0.0".overflow-checks = true
            profile.release.package.c.overflow-checks = true
        };
        let build = Build {
            flavour: Flavour::Counters,
            checks: Checks::Test,
            measured: BTreeSet::new(),
            features: Default::default(),
            branch: false,
            confinement: crate::probing::driver::Confinement::Confined,
        };
        let expected = toml! {
            app = { overflow-checks = true, debug-assertions = false }
            "b@1.0.0".overflow-checks = true
            a.overflow-checks = false
            "*".opt-level = 0
        };
        let profiles = table(&user.into(), &build, &["a", "b"].into());
        assert_eq!(profiles["covrel"]["package"], expected.into());
    }
}
