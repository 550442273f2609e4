"""What questions cost a large scheduler, beside a cold start."""
