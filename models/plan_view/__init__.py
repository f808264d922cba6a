"""Plan-view control: predicting finished ends, and choosing the settings that square them."""
