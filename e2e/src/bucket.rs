//! The bucket that jobs checkpoint to.

use futures::TryStreamExt;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::{ObjectStore, ObjectStoreExt};

use crate::{block_on, env};

fn bucket() -> AmazonS3 {
    let builder = AmazonS3Builder::from_env().with_bucket_name("stream-state").with_allow_http(true);
    builder.with_endpoint(env("CULVERT_E2E_S3")).build().unwrap()
}

/// `None` deletes the file.
pub fn replace_in_bucket(path: &str, content: Option<&[u8]>) {
    match content {
        Some(bytes) => drop(block_on(bucket().put(&path.into(), bytes.to_vec().into())).unwrap()),
        None => block_on(bucket().delete(&path.into())).unwrap(),
    }
}

/// The path and content of each file of the job with this id.
pub fn bucket_files(id: &str) -> Vec<(String, Vec<u8>)> {
    let bucket = bucket();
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
