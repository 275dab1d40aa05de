"""The experiments of Tong, Chen and Ding (2012) and of Peterson and Tang (2012). See docs/papers.md."""
