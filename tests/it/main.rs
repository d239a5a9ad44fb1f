//! Every integration test, in one binary, because linking DataFusion is slow.
