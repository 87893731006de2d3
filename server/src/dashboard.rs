//! The web page's files. They are built from `dashboard/src`, and hold nothing that needs the token.

use std::future::ready;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use isobar_operator_state::Key;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const PAGE: &[u8] = include_bytes!("../dashboard/index.html");
const FILES: [(&str, &str, &[u8]); 5] = [
    ("/app.js", SCRIPT, include_bytes!("../dashboard/app.js")),
    ("/editor.js", SCRIPT, include_bytes!("../dashboard/editor.js")),
    ("/app.css", "text/css; charset=utf-8", include_bytes!("../dashboard/app.css")),
    ("/icon.svg", "image/svg+xml", include_bytes!("../dashboard/icon.svg")),
    ("/licenses.txt", "text/plain; charset=utf-8", include_bytes!("../dashboard/licenses.txt")),
];

/// A page can talk only to the server that it came from, so while there is another `leader`, that serves it.
pub fn routes(leader: impl Fn() -> Option<String> + Clone + Send + Sync + 'static) -> Router {
    let page = move |request: HeaderMap| {
        ready(match leader() {
            Some(url) => Redirect::temporary(&url).into_response(),
            None => file(&request, "text/html; charset=utf-8", PAGE),
        })
    };
    FILES.into_iter().fold(Router::new().route("/", get(page)), |router, (path, kind, bytes)| {
        router.route(path, get(move |request: HeaderMap| ready(file(&request, kind, bytes))))
    })
}

/// A browser keeps it, and asks each time whether an upgrade has changed it.
fn file(request: &HeaderMap, kind: &str, bytes: &'static [u8]) -> Response {
    let tag = format!("\"{:016x}\"", Key::new(bytes).hash);
    let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "no-cache"), (header::ETAG, &tag)];
    match request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == *tag) {
        true => (StatusCode::NOT_MODIFIED, headers).into_response(),
        false => (headers, bytes).into_response(),
    }
}
