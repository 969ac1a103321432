//! The routes of the page and its API. All are read-only.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use culvert_plan::JobName;
use serde_json::json;

use crate::{JobSummary, JobView};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("../page/index.html")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../page/style.css")),
    ("/icon.svg", "image/svg+xml", include_str!("../page/icon.svg")),
    ("/main.js", SCRIPT, include_str!("../page/main.js")),
    ("/dom.js", SCRIPT, include_str!("../page/dom.js")),
    ("/format.js", SCRIPT, include_str!("../page/format.js")),
    ("/list.js", SCRIPT, include_str!("../page/list.js")),
    ("/job.js", SCRIPT, include_str!("../page/job.js")),
    ("/flow.js", SCRIPT, include_str!("../page/flow.js")),
];
/// Under this policy the browser loads nothing from elsewhere, and refuses to turn any string into markup.
const HEADERS: [(HeaderName, &str); 3] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// Why there is no answer just now.
pub struct Unavailable(pub String);

impl IntoResponse for Unavailable {
    fn into_response(self) -> Response {
        (StatusCode::SERVICE_UNAVAILABLE, Json(json!({"error": self.0}))).into_response()
    }
}

/// Where the page's facts come from.
pub trait Jobs: Send + Sync + 'static {
    fn list(&self) -> Result<Vec<JobSummary>, Unavailable>;

    fn view(&self, name: JobName) -> impl Future<Output = Result<Option<JobView>, Unavailable>> + Send;
}

pub fn page<J: Jobs>(jobs: J) -> Router {
    let api = Router::new()
        .route("/api/v1/jobs", get(list::<J>))
        .route("/api/v1/jobs/{namespace}/{name}", get(view::<J>));
    let add = |routes: Router<_>, (path, kind, text)| {
        routes.route(path, get(([(header::CONTENT_TYPE, kind)], text)))
    };
    FILES
        .into_iter()
        .fold(api, add)
        .layer(map_response(async |reply: Response| (HEADERS, reply)))
        .with_state(Arc::new(jobs))
}

async fn list<J: Jobs>(State(jobs): State<Arc<J>>) -> Result<Response, Unavailable> {
    let mut jobs = jobs.list()?;
    jobs.sort_by(|a, b| (&a.job.namespace, &a.job.name).cmp(&(&b.job.namespace, &b.job.name)));
    Ok(Json(json!({"jobs": jobs})).into_response())
}

async fn view<J: Jobs>(
    State(jobs): State<Arc<J>>,
    Path(name): Path<JobName>,
) -> Result<Response, Unavailable> {
    let error = format!("there is no StreamJob `{}` in the namespace `{}`", name.name, name.namespace);
    Ok(match jobs.view(name).await? {
        Some(view) => Json(view).into_response(),
        None => (StatusCode::NOT_FOUND, Json(json!({"error": error}))).into_response(),
    })
}
