exports_files(["identity"])
