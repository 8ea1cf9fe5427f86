"""Lists the interfaces of a build. A release's lists are committed, and the tests hold later builds to them."""
