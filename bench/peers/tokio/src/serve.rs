//! The "await" job: a task for each connection, with buffered reads and writes, on one thread.

use crate::{work::Work, Outcome};
use std::{io, net::SocketAddr};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, BufWriter};
use tokio::net::{TcpSocket, UnixListener};

/// The default of 8 KiB would split a deep pipeline over several system calls.
const BUFFER_SIZE: usize = 64 * 1024;
const BACKLOG: u32 = 4096;

async fn answer_frames(
    (input, output): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    size: usize,
    work: Option<Work>,
) -> io::Result<()> {
    let mut reader = BufReader::with_capacity(BUFFER_SIZE, input);
    let mut writer = BufWriter::with_capacity(BUFFER_SIZE, output);
    let mut frame = vec![0; size];
    loop {
        reader.read_exact(&mut frame).await?;
        if let Some(work) = work {
            work.spend();
        }
        writer.write_all(&frame).await?;
        if reader.buffer().len() < size {
            writer.flush().await?;
        }
    }
}

async fn serve_tcp(address: SocketAddr, size: usize, work: Option<Work>) -> Outcome<()> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.bind(address)?;
    let listener = socket.listen(BACKLOG)?;
    println!("ready");
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        tokio::spawn(answer_frames(stream.into_split(), size, work));
    }
}

async fn serve_unix(path: &str, size: usize, work: Option<Work>) -> Outcome<()> {
    let listener = UnixListener::bind(path)?;
    println!("ready");
    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(answer_frames(stream.into_split(), size, work));
    }
}

pub fn serve(endpoint: &str, size: usize, work: Option<Work>) -> Outcome<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    if endpoint.starts_with('/') {
        runtime.block_on(serve_unix(endpoint, size, work))
    } else {
        runtime.block_on(serve_tcp(endpoint.parse()?, size, work))
    }
}
