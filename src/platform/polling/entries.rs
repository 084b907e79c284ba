//! What the entries of a journal mean on macOS and Windows, where that is not as on Linux.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Component, Path, PathBuf, Prefix};

use crate::platform::call::{Address, Call, Source, Use};
use crate::platform::journal::Entry;
use crate::platform::shim::layout;
use crate::platform::variable_name;

const DEVICE: &str = "they open a device, or a file that only a verbatim path can name";

/// What std opens for a child's streams, libtest for its terminal, and mio for its sockets.
const STREAMS: [&str; 7] = [
    r"\\.\NUL",
    r"\\.\CONIN$",
    r"\\.\CONOUT$",
    r"\??\PIPE\",
    r"\Device\NamedPipe\",
    r"\Device\Afd",
    r"\Device\Afd\Mio",
];

pub fn tell(entry: &Entry<'_>, see: &mut dyn FnMut(Call)) -> io::Result<()> {
    match entry.kind {
        layout::HAS_ADDRESS => see(Call::Serves(address(entry.text))),
        layout::CONTACTS => see(Call::Contacts(address(entry.text))),
        layout::HAS_PROCESS => see(entry.call("".as_ref())?),
        _ => {
            let text = str::from_utf8(entry.text).map_err(|_| io::ErrorKind::InvalidData)?;
            match entry.call(text.as_ref())? {
                Call::ReadsVariable(name) => see(Call::ReadsVariable(variable_name(&name))),
                Call::Loads(library) if is_systems(&library) => {}
                Call::Names { thread, path, how, source } if cfg!(windows) => {
                    tell_of_windows_path(thread, &path, how, source, see);
                }
                call => see(call),
            }
        }
    }
    Ok(())
}

/// Whether a DLL comes with Windows, or is MSVC's runtime. Loading those is no bypass, as we judge each
/// function that a test's code imports from them by its name.
fn is_systems(library: &Path) -> bool {
    let upper = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_uppercase());
    let library = upper(library);
    let windows = std::env::var_os("SystemRoot").map(|folder| upper(folder.as_ref()));
    windows.is_some_and(|folder| library.starts_with(folder.join("SYSTEM32")))
        || library.ends_with("VCRUNTIME140.DLL")
}

fn tell_of_windows_path(
    thread: u32,
    path: &Path,
    how: Use,
    source: Source,
    see: &mut dyn FnMut(Call),
) {
    let text = path.to_string_lossy();
    if STREAMS.iter().any(|stream| stream.eq_ignore_ascii_case(&text)) {
        return;
    }
    let Some(path) = plain(&text) else {
        return see(match text.to_ascii_lowercase().contains(r"pipe\") {
            true => Call::Contacts(Address::Other(text.as_bytes().to_vec())),
            false => Call::Hidden(DEVICE),
        });
    };
    // A listing includes the size and the dates of each entry, so a test can read those without a further call.
    let listing = (how == Use::Read && path.is_dir()).then(|| fs_err::read_dir(&path));
    see(Call::Names { thread, path, how, source });
    for entry in listing.into_iter().flatten().flatten().flatten() {
        let source = Source::Recorder { existed: Some(true) };
        see(Call::Names { thread, path: entry.path(), how: Use::LookAtLink, source });
    }
}

/// The path as `C:\a` or `\\server\share\a`, if that names the same file.
/// <https://learn.microsoft.com/en-us/windows/win32/fileio/naming-a-file#namespaces>
fn plain(path: &str) -> Option<PathBuf> {
    let rest = [r"\\?\", r"\??\"].iter().find_map(|start| path.strip_prefix(start));
    let plain = match rest.map(|rest| (rest, rest.strip_prefix("UNC"))) {
        Some((_, Some(share))) => format!(r"\{share}"),
        Some((rest, None)) => rest.to_owned(),
        None => path.to_owned(),
    };
    let plain = PathBuf::from(plain);
    let Some(Component::Prefix(prefix)) = plain.components().next() else { return None };
    let is_file = matches!(prefix.kind(), Prefix::Disk(_) | Prefix::UNC(..));
    // The plain form may name another file. For example, Windows drops a dot at the end of a name.
    (is_file && std::path::absolute(&plain).is_ok_and(|same| same == plain)).then_some(plain)
}

/// Parses a `sockaddr`.
fn address(bytes: &[u8]) -> Address {
    let internet = || {
        // On macOS the first byte is a length.
        let (family, inet6) =
            if cfg!(windows) { (bytes.first()?, 23) } else { (bytes.get(1)?, 30) };
        let port = u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?);
        let host: IpAddr = match *family {
            2 => Ipv4Addr::from(*bytes.get(4..)?.first_chunk::<4>()?).into(),
            _ if *family == inet6 => {
                Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical()
            }
            _ => return None,
        };
        Some(Address::Internet(SocketAddr::new(host, port)))
    };
    internet().unwrap_or_else(|| Address::Other(bytes.to_vec()))
}
