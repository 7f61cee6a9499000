//! The code and descriptors that build.rs generates from proto/.
#![allow(clippy::pedantic, reason = "generated")]

pub mod foresail {
    tonic::include_proto!("foresail.v1alpha1");
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("foresail");
}

pub mod keda {
    tonic::include_proto!("externalscaler");
    pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("externalscaler");
}
