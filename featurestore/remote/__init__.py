"""What is not on this machine: stores in buckets, and images at s3:// and https:// addresses."""
