"""The HTTP server and its web page. All image processing is delegated to the library."""
