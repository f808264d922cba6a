"""The pulpit screen: a web server beside the service, its JSON API and its pages."""
