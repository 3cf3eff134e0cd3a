"""Random changes that leave a picture the same picture. Each draws one amount within its limit."""
