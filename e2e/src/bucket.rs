//! Reads the bucket that jobs checkpoint to.

use futures::TryStreamExt;
use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::{block_on, env};

/// The path and content of each file of the job with this id.
pub fn bucket_files(id: &str) -> Vec<(String, Vec<u8>)> {
    let builder = AmazonS3Builder::from_env().with_bucket_name("stream-state").with_allow_http(true);
    let bucket = builder.with_endpoint(env("CULVERT_E2E_S3")).build().unwrap();
    block_on(async {
        let listed: Vec<_> = bucket.list(Some(&format!("culvert/{id}").into())).try_collect().await.unwrap();
        let mut files = Vec::new();
        for file in listed {
            match bucket.get(&file.location).await {
                // The job has dropped an old checkpoint meanwhile.
                Err(object_store::Error::NotFound { .. }) => {}
                found => files.push((file.location.into(), found.unwrap().bytes().await.unwrap().into())),
            }
        }
        files
    })
}
