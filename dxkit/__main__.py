from dxkit.cli import main

main(prog_name="dxkit")
