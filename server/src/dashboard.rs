//! The web page's files. They are built from `dashboard/src`, and hold nothing that needs the token.

use std::future::ready;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use isobar_operator_state::Key;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: &[u8] = include_bytes!("../dashboard/index.html");
const ASSETS: [Asset; 5] = [
    Asset { path: "/app.js", content_type: SCRIPT, bytes: include_bytes!("../dashboard/app.js") },
    Asset { path: "/editor.js", content_type: SCRIPT, bytes: include_bytes!("../dashboard/editor.js") },
    Asset {
        path: "/app.css",
        content_type: "text/css; charset=utf-8",
        bytes: include_bytes!("../dashboard/app.css"),
    },
    Asset {
        path: "/icon.svg",
        content_type: "image/svg+xml",
        bytes: include_bytes!("../dashboard/icon.svg"),
    },
    Asset {
        path: "/licenses.txt",
        content_type: "text/plain; charset=utf-8",
        bytes: include_bytes!("../dashboard/licenses.txt"),
    },
];

/// A file that the page loads.
struct Asset {
    path: &'static str,
    content_type: &'static str,
    bytes: &'static [u8],
}

/// A page can talk only to the server that it came from, so while there is another `leader`, that serves it.
pub fn routes(leader: impl Fn() -> Option<String> + Clone + Send + Sync + 'static) -> Router {
    let page = move |request: HeaderMap| {
        ready(match leader() {
            Some(url) => Redirect::temporary(&url).into_response(),
            None => file(&request, "text/html; charset=utf-8", PAGE),
        })
    };
    let mut router = Router::new().route("/", get(page));
    for Asset { path, content_type, bytes } in ASSETS {
        router =
            router.route(path, get(move |request: HeaderMap| ready(file(&request, content_type, bytes))));
    }
    router
}

/// A browser keeps it, and asks each time whether an upgrade has changed it.
fn file(request: &HeaderMap, content_type: &str, bytes: &'static [u8]) -> Response {
    let tag = format!("\"{:016x}\"", Key::new(bytes).hash);
    let headers =
        [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    if request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag) {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, bytes).into_response()
    }
}
